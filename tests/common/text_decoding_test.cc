#include "common/text_decoding.h"

#include <gtest/gtest.h>

#include "tests/support/must.h"

namespace vtrain {
namespace {

using test::FailsWith;
using test::Must;
using std::string_literals::operator""s;

template <typename Unit>
std::string Bytes(const std::basic_string<Unit>& text, bool big_endian) {
  std::string bytes;
  for (const Unit unit : text) {
    for (size_t i = 0; i < sizeof unit; ++i) {
      bytes += static_cast<char>(unit >> 8 * (big_endian ? sizeof unit - 1 - i : i));
    }
  }
  return bytes;
}

TEST(TextDecoder, GivesTheSameTextWhereverTheBytesAreCut) {
  std::vector<std::pair<std::string, std::string>> cases = {{"\xef\xbb\xbf"
                                                             "a long line\twith é\r\n\r🎬",
                                                             "a long line\twith é\n\n🎬"},
                                                            {"\x93"
                                                             "caf\xe9\x94 \x80\x9f\r\n",
                                                             "“café” €Ÿ\n"},
                                                            {"a", "a"}};
  for (const bool big_endian : {false, true}) {
    cases.emplace_back(Bytes(u"\ufeff猫\r\n🎬"s, big_endian), "猫\n🎬");
    cases.emplace_back(Bytes(u"a\r🎬"s, big_endian), "a\n🎬");
    cases.emplace_back(Bytes(U"\ufeff猫\r\n🎬"s, big_endian), "猫\n🎬");
  }
  for (const auto& [bytes, expected] : cases) {
    for (size_t cut = 0; cut <= bytes.size(); ++cut) {
      TextDecoder decoder("f");
      std::string text;
      ASSERT_OK(decoder.Decode(bytes.substr(0, cut), /*last=*/false, text));
      ASSERT_OK(decoder.Decode(bytes.substr(cut), /*last=*/true, text));
      EXPECT_EQ(text, expected) << cut;
    }
  }
  EXPECT_EQ(Must(DecodeText("", "f")), "");
}

TEST(TextDecoder, RefusesToGuess) {
  EXPECT_TRUE(FailsWith(DecodeText("é\r\n\xe9", "f"), "f:2: the file mixes UTF-8"));
  EXPECT_TRUE(FailsWith(DecodeText("\xe9\r\ré", "f"), "f:3: the file mixes UTF-8"));
  EXPECT_TRUE(FailsWith(DecodeText("\xea\xee\xf8\xea\xe0", "f"), "neither UTF-8 nor Windows-1252"));
  EXPECT_TRUE(FailsWith(DecodeText("\x81", "f"), "neither UTF-8 nor Windows-1252"));
  EXPECT_TRUE(FailsWith(DecodeText(Bytes(u"a\xd83c"s, false), "f"), "not valid UTF-16"));
  EXPECT_TRUE(FailsWith(DecodeText("abc\0"s, "f"), "holds a zero byte"));
}

}  // namespace
}  // namespace vtrain
