#include "worker/text/tokenizer.h"

#include <algorithm>
#include <string>
#include <utility>

#include "common/status.h"
#include "worker/text/added_tokens.h"
#include "worker/text/bpe.h"
#include "worker/text/clip_files.h"
#include "worker/text/files.h"
#include "worker/text/normalizer.h"
#include "worker/text/pre_tokenizer.h"
#include "worker/text/sentence_piece.h"
#include "worker/text/unicode.h"
#include "worker/text/unigram.h"

namespace vtrain::text {
namespace {

// spiece.model does not say how many sentinel tokens T5 adds to it.
absl::StatusOr<int64_t> ReadExtraIds(const std::filesystem::path& config) try {
  constexpr int64_t kUsual = 100, kLimit = 100000;
  VT_ASSIGN_OR_RETURN(const nlohmann::json document, ReadOptionalObject(config));
  const Node count = Node(document)["extra_ids"];
  return count.is_null() ? kUsual : count.Index(kLimit);
} catch (const std::invalid_argument& error) {
  return Invalid(config.native(), ": ", error.what());
}

// The first files did not name the type.
bool IsBpe(const Node& model) {
  const std::string type = model["type"].TextOr(model["merges"].is_null() ? "Unigram" : "BPE");
  if (type != "BPE" && type != "Unigram") throw model["type"].Unsupported("BPE and Unigram");
  return type == "BPE";
}

// transformers pads with the token that the settings name, and seldom saves it in the file.
absl::StatusOr<nlohmann::json> ReadWithPadding(const std::filesystem::path& file) {
  VT_ASSIGN_OR_RETURN(nlohmann::json document, ReadJson(file));
  if (!IsBpe(Node(document)["model"])) return document;
  VT_ASSIGN_OR_RETURN(const nlohmann::json settings, ReadSettings(file.parent_path()));
  if (const Node token = Node(settings)["pad_token"]; !token.is_null()) {
    document["padding"] = {{"pad_token", TokenText(token)}};
  }
  return document;
}

absl::StatusOr<nlohmann::json> ReadDocument(const std::filesystem::path& file) {
  if (file.filename() == "vocab.json") return FromClipFiles(file);
  if (file.extension() == ".json") return ReadWithPadding(file);
  VT_ASSIGN_OR_RETURN(const std::string bytes, ReadTokenizerFile(file));
  VT_ASSIGN_OR_RETURN(const int64_t extra_ids,
                      ReadExtraIds(file.parent_path() / "tokenizer_config.json"));
  return About(file.native(), FromSentencePiece(bytes, extra_ids));
}

std::unique_ptr<const Model> ReadModel(const Node& node) {
  if (IsBpe(node)) return std::make_unique<Bpe>(node);
  return std::make_unique<Unigram>(node);
}

}  // namespace

struct Tokenizer::Stages {
  explicit Stages(const Node& document);
  void ReadAddedTokens(const Node& list);
  void ReadPostProcessor(const Node& node);
  void ReadTemplate(const Node& node);
  void ReadTruncation(const Node& node);
  void ReadPadding(const Node& node);

  std::unique_ptr<const Model> model;
  int64_t size;
  Normalizer normalize;
  PreTokenizer split;
  // Those that are looked for before the normaliser, and after it.
  AddedTokens raw_tokens, normalized_tokens;
  TokenIds added_ids;
  std::vector<int64_t> opening, closing;
  std::optional<int64_t> padding;
  bool cuts_start = false;
};

Tokenizer::Stages::Stages(const Node& document)
    : model(ReadModel(document["model"])),
      size(model->size()),
      normalize(ReadNormalizer(document["normalizer"])),
      split(ReadPreTokenizer(document["pre_tokenizer"])) {
  ReadAddedTokens(document["added_tokens"]);
  if (const Node node = document["post_processor"]; !node.is_null()) {
    ReadPostProcessor(node);
  } else if (!IsBpe(document["model"])) {
    throw node.Error("is missing, so captions would have no end token");
  }
  ReadTruncation(document["truncation"]);
  ReadPadding(document["padding"]);
}

// As in `tokenizers`, the ids follow from the vocabulary and the order, whatever the list says.
void Tokenizer::Stages::ReadAddedTokens(const Node& list) {
  if (list.is_null()) return;
  for (const Node& item : list.Items()) {
    Span content{item["content"].Text()};
    if (content.text.empty()) continue;
    const int64_t id =
        added_ids.emplace(content.text, model->Find(content.text).value_or(size)).first->second;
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

void Tokenizer::Stages::ReadPostProcessor(const Node& node) {
  const auto id_of = [&](const Node& token) {
    const std::vector<Node> pair = token.Items();
    if (pair.size() != 2) throw token.Error("expected a token and its id");
    return pair[1].Index(size);
  };
  const std::string type = node["type"].Text();
  if (type == "TemplateProcessing") {
    ReadTemplate(node);
  } else if (type == "RobertaProcessing") {
    opening = {id_of(node["cls"])};
    closing = {id_of(node["sep"])};
  } else if (type != "ByteLevel") {  // Which changes only offsets.
    throw node["type"].Unsupported("TemplateProcessing, RobertaProcessing and ByteLevel");
  }
}

void Tokenizer::Stages::ReadTemplate(const Node& node) {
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

void Tokenizer::Stages::ReadPadding(const Node& node) {
  if (node.is_null()) return;
  if (!node["pad_id"].is_null()) {
    padding = node["pad_id"].Index(size);
    return;
  }
  const std::string token = node["pad_token"].Text();
  padding = added_ids.contains(token) ? added_ids[token] : model->Find(token);
  if (!padding) throw node["pad_token"].Error("'" + token + "' is not in the vocabulary");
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

std::optional<int64_t> Tokenizer::padding_id() const { return stages_->padding; }

}  // namespace vtrain::text
