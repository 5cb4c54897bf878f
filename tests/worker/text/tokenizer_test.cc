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

  absl::StatusOr<Tokenizer> ReadBpe(std::string_view patch) {
    json document = json::parse(R"({"model": {"vocab": {"a": 0, "b": 1, "aa": 2, "ab": 3},
                                              "merges": ["a b", ["a", "a"]]}})");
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
           {R"({"model": {"type": "WordPiece"}})",
            "tokenizer.json: model.type: 'WordPiece' is not supported"},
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
           {R"({"pre_tokenizer": {"type": "Digits"}})", "'Digits' is not supported"},
           {R"({"pre_tokenizer": {"type": "Metaspace", "replacement": ""}})", "one character"},
           {R"({"post_processor": null})", "post_processor: is missing"},
           {R"({"post_processor": {"special_tokens": {"</s>": {"ids": [5]}}}})",
            "ids[0]: must be from 0 to 4"}}) {
    EXPECT_TRUE(FailsWith(ReadPatched(patch), message));
  }
}

TEST_F(TokenizerTest, MergesByRankAndThenFromTheLeft) {
  const Tokenizer tokenizer = Must(ReadBpe("{}"));
  EXPECT_THAT(tokenizer.Encode("aab", 9), ElementsAre(0, 3));
  EXPECT_THAT(tokenizer.Encode("aaa", 9), ElementsAre(2, 0));
  EXPECT_THAT(tokenizer.Encode("?", 9), ElementsAre());
  EXPECT_EQ(tokenizer.padding_id(), std::nullopt);
}

TEST_F(TokenizerTest, NamesWhatIsWrongWithABpeModel) {
  for (const auto& [patch, message] : std::map<const char*, const char*>{
           {R"({"model": {"merges": ["b a"]}})", "model.merges[0]: 'ba' is not in the vocabulary"},
           {R"({"model": {"merges": ["a"]}})", "model.merges[0]: expected two tokens"},
           {R"({"model": {"vocab": {"a": 4}}})", "model.vocab.a: must be from 0 to 3"},
           {R"({"model": {"unk_token": "?"}})", "model.unk_token: '?' is not in"},
           {R"({"model": {"dropout": 0.1}})", "model.dropout: is not supported"},
           {R"({"model": {"byte_fallback": true}})", "model.byte_fallback: is not supported"},
           {R"({"model": {"continuing_subword_prefix": "##"}})", "'##' is not supported"},
           {R"({"pre_tokenizer": {"type": "Split", "behavior": "Contiguous"}})",
            "pre_tokenizer.behavior: 'Contiguous' is not supported"},
           {R"({"post_processor": {"type": "RobertaProcessing", "cls": ["a"]}})",
            "post_processor.cls: expected a token and its id"},
           {R"({"padding": {"pad_token": "?"}})", "padding.pad_token: '?' is not in"}}) {
    EXPECT_TRUE(FailsWith(ReadBpe(patch), message));
  }
}

TEST_F(TokenizerTest, TakesAVocabularyWithMergesOnlyOfAKnownMake) {
  constexpr char kClips[] = R"({"<|startoftext|>": 0, "<|endoftext|>": 1, "a</w>": 2})";
  EXPECT_TRUE(FailsWith(Read("vocab.json", kClips), "merges.txt"));
  std::ofstream(folder_.path() / "merges.txt") << "#version: 0.2\r\n";
  const Tokenizer tokenizer = Must(Read("vocab.json", kClips));
  EXPECT_THAT(tokenizer.Encode("A a a", 4), ElementsAre(0, 2, 2, 1));
  EXPECT_EQ(tokenizer.padding_id(), 1);
  EXPECT_TRUE(FailsWith(Read("vocab.json", R"({"a": 0})"), "which must be CLIP's"));
  std::ofstream(folder_.path() / "tokenizer_config.json")
      << R"({"tokenizer_class": "GPT2Tokenizer"})";
  EXPECT_TRUE(FailsWith(Read("vocab.json", kClips), "'GPT2Tokenizer' is not supported"));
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
