#include "worker/host_address.h"

#include <sys/socket.h>
#include <unistd.h>

#include "tests/support/must.h"

namespace vtrain::worker {
namespace {

using test::FailsWith;
using test::Must;

TEST(HostAddress, OnlyOneNumericAddressWillDo) {
  ASSERT_OK(CheckOwnAddress("127.0.0.2"));
  for (const char* all : {"0.0.0.0", "0", "::", "0::0", "::ffff:0.0.0.0"}) {
    EXPECT_TRUE(FailsWith(CheckOwnAddress(all), "all interfaces")) << all;
  }
  for (const char* name : {"", "localhost", "127.0.0.1:80", "[::1]"}) {
    EXPECT_TRUE(FailsWith(CheckOwnAddress(name), "not an IPv4 or IPv6 address")) << name;
  }
}

TEST(HostAddress, TheRouteToAPeerDecidesTheOwnAddress) {
  EXPECT_EQ(Must(AddressToward("127.0.0.2")), kLoopback);
  EXPECT_TRUE(IsLoopback(Must(AddressOf("localhost"))));
  EXPECT_FALSE(IsLoopback("gpu-127.cluster"));
}

TEST(HostAddress, APortInUseIsNamed) {
  const BoundSocket first = Must(BindTo(kLoopback, 0));
  ASSERT_EQ(listen(first.descriptor, 1), 0);
  EXPECT_TRUE(FailsWith(BindTo(kLoopback, first.port).status(), std::to_string(first.port)));
  close(first.descriptor);
}

}  // namespace
}  // namespace vtrain::worker
