#include "worker/text/tokenizer.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "common/file_descriptor.h"
#include "common/status.h"
#include "common/text.h"
#include "worker/text/added_tokens.h"
#include "worker/text/normalizer.h"
#include "worker/text/pre_tokenizer.h"
#include "worker/text/sentence_piece.h"
#include "worker/text/unicode.h"
#include "worker/text/unigram.h"

namespace vtrain::text {
namespace {

absl::StatusOr<nlohmann::json> ParseJson(std::string_view bytes) try {
  return nlohmann::json::parse(bytes);
} catch (const nlohmann::json::exception& error) {
  constexpr size_t kShown = 200;  // The message quotes the last token, however long.
  return Damaged("is not JSON: ", Printable(std::string_view(error.what()).substr(0, kShown)));
}

// spiece.model does not say how many sentinel tokens T5 adds to it.
absl::StatusOr<int64_t> ReadExtraIds(const std::filesystem::path& config) try {
  constexpr int64_t kUsual = 100, kLimit = 100000;
  std::error_code ignored;
  if (!std::filesystem::exists(config, ignored)) return kUsual;
  VT_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(config));
  VT_ASSIGN_OR_RETURN(const nlohmann::json document, About(config.native(), ParseJson(bytes)));
  const Node count = Node(document)["extra_ids"];
  return count.is_null() ? kUsual : count.Index(kLimit);
} catch (const std::invalid_argument& error) {
  return Invalid(config.native(), ": ", error.what());
}

absl::StatusOr<nlohmann::json> ReadDocument(const std::filesystem::path& file) {
  VT_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(file));
  if (bytes.starts_with("version https://git-lfs")) {
    return Invalid(file.native(), ": is a Git LFS pointer; fetch the file with `git lfs pull`");
  }
  if (file.extension() == ".json") return About(file.native(), ParseJson(bytes));
  VT_ASSIGN_OR_RETURN(const int64_t extra_ids,
                      ReadExtraIds(file.parent_path() / "tokenizer_config.json"));
  return About(file.native(), FromSentencePiece(bytes, extra_ids));
}

std::unique_ptr<const Model> ReadModel(const Node& node) {
  // The first files did not name the type.
  if (node["type"].TextOr("Unigram") != "Unigram") throw node["type"].Unsupported("Unigram");
  return std::make_unique<Unigram>(node);
}

}  // namespace

struct Tokenizer::Stages {
  explicit Stages(const Node& document);
  void ReadAddedTokens(const Node& list);
  void ReadTemplate(const Node& node);
  void ReadTruncation(const Node& node);

  std::unique_ptr<const Model> model;
  int64_t size;
  Normalizer normalize;
  PreTokenizer split;
  // Those that are looked for before the normaliser, and after it.
  AddedTokens raw_tokens, normalized_tokens;
  std::vector<int64_t> opening, closing;
  bool cuts_start = false;
};

Tokenizer::Stages::Stages(const Node& document)
    : model(ReadModel(document["model"])),
      size(model->size()),
      normalize(ReadNormalizer(document["normalizer"])),
      split(ReadPreTokenizer(document["pre_tokenizer"])) {
  ReadAddedTokens(document["added_tokens"]);
  ReadTemplate(document["post_processor"]);
  ReadTruncation(document["truncation"]);
}

// As in `tokenizers`, the ids follow from the vocabulary and the order, whatever the list says.
void Tokenizer::Stages::ReadAddedTokens(const Node& list) {
  if (list.is_null()) return;
  std::map<std::string, int64_t> ids;
  for (const Node& item : list.Items()) {
    Span content{item["content"].Text()};
    if (content.text.empty()) continue;
    const int64_t id =
        ids.emplace(content.text, model->Find(content.text).value_or(size)).first->second;
    size = std::max(size, id + 1);
    const bool normalized = item["normalized"].FlagOr(false);
    if (normalized) normalize(content);
    (normalized ? normalized_tokens : raw_tokens)
        .Add({.text = std::move(content.text),
              .id = id,
              .whole_word = item["single_word"].FlagOr(false),
              .strips_left = item["lstrip"].FlagOr(false),
              .strips_right = item["rstrip"].FlagOr(false)});
  }
}

void Tokenizer::Stages::ReadTemplate(const Node& node) {
  if (node.is_null()) throw node.Error("is missing, so captions would have no end token");
  if (node["type"].Text() != "TemplateProcessing") {
    throw node["type"].Unsupported("TemplateProcessing");
  }
  int captions = 0;
  for (const Node& item : node["single"].Items()) {
    if (!item["Sequence"].is_null()) {
      ++captions;
      continue;
    }
    const Node token = node["special_tokens"][item["SpecialToken"]["id"].Text()];
    for (const Node& id : token["ids"].Items()) {
      (captions == 0 ? opening : closing).push_back(id.Index(size));
    }
  }
  if (captions != 1) throw node["single"].Error("must hold the text once");
}

void Tokenizer::Stages::ReadTruncation(const Node& node) {
  if (node.is_null()) return;
  const std::string side = node["direction"].TextOr("Right");
  if (side != "Left" && side != "Right") throw node["direction"].Unsupported("Left and Right");
  cuts_start = side == "Left";
}

absl::StatusOr<Tokenizer> Tokenizer::Read(const std::filesystem::path& file) try {
  VT_ASSIGN_OR_RETURN(const nlohmann::json document, ReadDocument(file));
  Tokenizer tokenizer;
  tokenizer.stages_ = std::make_shared<const Stages>(Node(document));
  return tokenizer;
} catch (const std::exception& error) {
  return Invalid(file.native(), ": ", error.what());
}

std::vector<int64_t> Tokenizer::Encode(std::string_view text, int64_t max_tokens) const {
  const Stages& stages = *stages_;
  std::vector<int64_t> ids;
  const auto encode_words = [&](const Span& span) {
    std::vector<Span> words;
    stages.split(span, words);
    for (const Span& word : words) stages.model->Encode(word.text, ids);
  };
  stages.raw_tokens.Split({Utf8(CodePoints(text)), /*opens_caption=*/true}, ids, [&](Span span) {
    stages.normalize(span);
    stages.normalized_tokens.Split(span, ids, encode_words);
  });
  const int64_t room = max_tokens - std::ssize(stages.opening) - std::ssize(stages.closing);
  const int64_t kept = std::clamp<int64_t>(room, 0, std::ssize(ids));
  if (stages.cuts_start) ids.erase(ids.begin(), ids.end() - kept);
  ids.resize(kept);
  ids.insert(ids.begin(), stages.opening.begin(), stages.opening.end());
  ids.insert(ids.end(), stages.closing.begin(), stages.closing.end());
  return ids;
}

int64_t Tokenizer::vocabulary_size() const { return stages_->size; }

}  // namespace vtrain::text
