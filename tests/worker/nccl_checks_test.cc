#include "worker/nccl_checks.h"

#include "tests/support/must.h"

namespace vtrain::worker {
namespace {

using test::FailsWith;

TEST(NcclChecks, AnInterfaceThatIsNotThereIsNamed) {
  for (const char* wanted : {"", "eth", "=eth0", "ib,eth", "^lo,docker"}) {
    ASSERT_OK((NcclSetting{wanted, {"eth0", "lo"}}.Check(2)));
  }
  for (const char* wanted : {"ib0", "=eth", "^lo,eth"}) {
    EXPECT_TRUE(FailsWith(NcclSetting{wanted, {"eth0", "lo"}}.Check(2), "interfaces (eth0, lo)"));
  }
  EXPECT_THAT(NcclSetting::OfThisMachine().interfaces, testing::Contains("lo"));
}

TEST(NcclChecks, AContainersSharedMemoryIsTooSmallForSeveralWorkers) {
  const NcclSetting container{.shared_memory_bytes = 64 << 20};
  EXPECT_TRUE(FailsWith(container.Check(2), "/dev/shm has only 64 MiB"));
  ASSERT_OK(container.Check(1));
}

}  // namespace
}  // namespace vtrain::worker
