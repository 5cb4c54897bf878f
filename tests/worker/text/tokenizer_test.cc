#include "worker/text/tokenizer.h"

#include <fstream>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "common/file_descriptor.h"
#include "tests/support/must.h"
#include "tests/support/temporary_folder.h"
#include "worker/text/clean_prompt.h"

namespace vtrain::text {
namespace {

using nlohmann::json;
using test::FailsWith;
using test::Must;
using testing::ElementsAre;

class TokenizerTest : public testing::Test {
 protected:
  absl::StatusOr<Tokenizer> Read(const std::string& name, std::string_view bytes) {
    std::filesystem::remove(folder_.path() / name);
    std::ofstream(folder_.path() / name, std::ios::binary) << bytes;
    return Tokenizer::Read(folder_.path() / name);
  }

  absl::StatusOr<Tokenizer> ReadPatched(std::string_view patch) {
    json document = json::parse(R"({
        "model": {"type": "Unigram", "unk_id": 0,
                  "vocab": [["<unk>", 0], ["</s>", 0], ["a", -1], ["b", -1], ["ab", -1.5]]},
        "post_processor": {"type": "TemplateProcessing",
                           "single": [{"Sequence": {"id": "A"}}, {"SpecialToken": {"id": "</s>"}}],
                           "special_tokens": {"</s>": {"ids": [1]}}}})");
    document.merge_patch(json::parse(patch));
    return Read("tokenizer.json", document.dump());
  }

  test::TemporaryFolder folder_;
};

TEST_F(TokenizerTest, KeepsTheEndTokenWhenItCuts) {
  const Tokenizer tokenizer = Must(ReadPatched("{}"));
  EXPECT_THAT(tokenizer.Encode("abba", 4), ElementsAre(4, 3, 2, 1));
  EXPECT_THAT(tokenizer.Encode("abba", 2), ElementsAre(4, 1));
  EXPECT_THAT(tokenizer.Encode("", 2), ElementsAre(1));
}

TEST_F(TokenizerTest, TakesBytesThatAreNotUtf8) {
  EXPECT_THAT(Must(ReadPatched("{}")).Encode("a\xff\xe2\x82", 9), ElementsAre(2, 0, 1));
  EXPECT_EQ(CleanPrompt(" caf\xe9 "), "caf\ufffd");
}

TEST_F(TokenizerTest, NamesThePlaceOfWhatItRefuses) {
  for (const auto& [patch, message] : std::map<const char*, const char*>{
           {R"({"model": {"type": "BPE"}})", "tokenizer.json: model.type: 'BPE' is not supported"},
           {R"({"model": null})", "model: expected an object, but found nothing"},
           {R"({"model": {"vocab": []}})", "model.vocab: is empty"},
           {R"({"model": {"vocab": [["a", "b"]]}})", "model.vocab[0][1]: expected a number"},
           {R"({"model": {"unk_id": 5}})", "model.unk_id: must be from 0 to 4, not 5"},
           {R"({"normalizer": {"type": "Sequence", "normalizers": [{"type": "Nmt"}]}})",
            "normalizer.normalizers[0].type: 'Nmt' is not supported"},
           {R"({"normalizer": {"type": "Precompiled", "precompiled_charsmap": "/wAAAAAA"}})",
            "normalizer.precompiled_charsmap: is cut short"},
           {R"({"normalizer": {"type": "Replace", "pattern": {"Regex": "("}, "content": ""}})",
            "normalizer.pattern.Regex: is not valid"},
           {R"({"pre_tokenizer": {"type": "ByteLevel"}})", "'ByteLevel' is not supported"},
           {R"({"pre_tokenizer": {"type": "Metaspace", "replacement": ""}})", "one character"},
           {R"({"post_processor": null})", "post_processor: is missing"},
           {R"({"post_processor": {"special_tokens": {"</s>": {"ids": [5]}}}})",
            "ids[0]: must be from 0 to 4"}}) {
    EXPECT_TRUE(FailsWith(ReadPatched(patch), message));
  }
}

TEST_F(TokenizerTest, RefusesFilesOfOtherKinds) {
  EXPECT_TRUE(FailsWith(Tokenizer::Read(folder_.path() / "absent.json"), "absent.json"));
  EXPECT_TRUE(FailsWith(Read("tokenizer.json", R"({"model": {)"), "tokenizer.json: is not JSON"));
  EXPECT_TRUE(FailsWith(Read("spiece.model", "<html>"), "not a SentencePiece model"));
  EXPECT_TRUE(FailsWith(Read("spiece.model", "version https://git-lfs.github.com/spec/v1\n"),
                        "is a Git LFS pointer"));
}

TEST_F(TokenizerTest, RefusesASentencePieceModelThatIsCutAnywhere) {
  const std::string whole = Must(ReadFile(VT_SEEDS "/spiece/tiny.model"));
  ASSERT_OK(Read("spiece.model", whole).status());
  for (size_t size = 0; size < whole.size(); ++size) {
    ASSERT_TRUE(FailsWith(Read("spiece.model", whole.substr(0, size)), "cut short")) << size;
  }
}

TEST_F(TokenizerTest, RefusesEndlessNesting) {
  std::string patch = R"({"type": "NFC"})";
  for (int i = 0; i < 20; ++i) {
    patch.insert(0, R"({"type": "Sequence", "normalizers": [)").append("]}");
  }
  EXPECT_TRUE(FailsWith(ReadPatched(R"({"normalizer": )" + patch + "}"), "nested too deeply"));
}

TEST_F(TokenizerTest, GivesUpOnAPatternThatBacktracksWithoutEnd) {
  const Tokenizer tokenizer = Must(ReadPatched(
      R"({"normalizer": {"type": "Replace", "pattern": {"Regex": "(a+)+b"}, "content": ""}})"));
  EXPECT_THAT([&] { tokenizer.Encode(std::string(60, 'a'), 9); },
              testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("takes too long")));
}

}  // namespace
}  // namespace vtrain::text
