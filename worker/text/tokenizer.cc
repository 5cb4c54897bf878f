#include "worker/text/tokenizer.h"

#include <algorithm>
#include <string>
#include <utility>

#include "common/status.h"
#include "worker/text/added_tokens.h"
#include "worker/text/bpe.h"
#include "worker/text/byte_characters.h"
#include "worker/text/files.h"
#include "worker/text/normalizer.h"
#include "worker/text/pre_tokenizer.h"
#include "worker/text/sentence_piece.h"
#include "worker/text/unicode.h"
#include "worker/text/unigram.h"
#include "worker/text/vocabulary_files.h"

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
  if (file.filename() == "vocab.json") return FromVocabularyFiles(file);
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

// A token with any other character stands for itself.
std::string BytesOf(const std::string& token) {
  std::string bytes;
  for (const char32_t character : CodePoints(token)) {
    const auto* found = std::ranges::find(kCharacterOfByte, character);
    if (found == kCharacterOfByte.end()) return token;
    bytes += static_cast<char>(found - kCharacterOfByte.begin());
  }
  return bytes;
}

}  // namespace

struct Tokenizer::Stages {
  Stages(const Node& document, std::span<const std::string_view> markers);
  std::vector<int64_t> Encode(std::string_view text, bool finds_special) const;
  int64_t AddId(const std::string& token, bool special);
  void ReadAddedTokens(const Node& list, std::span<const std::string_view> markers);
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
  std::vector<std::string> bytes;  // By id, if it decodes.
  std::vector<int64_t> opening, closing;
  std::optional<int64_t> padding;
  bool cuts_start = false;
};

Tokenizer::Stages::Stages(const Node& document, std::span<const std::string_view> markers)
    : model(ReadModel(document["model"])),
      size(model->size()),
      normalize(ReadNormalizer(document["normalizer"])),
      split(ReadPreTokenizer(document["pre_tokenizer"])) {
  if (const Node node = document["decoder"];
      !node.is_null() && node["type"].TextOr("") == "ByteLevel") {
    bytes = model->Spellings();
    for (std::string& token : bytes) token = BytesOf(token);
  }
  ReadAddedTokens(document["added_tokens"], markers);
  for (const std::string_view marker : markers) {
    if (added_ids.contains(marker)) continue;
    const std::string text(marker);
    raw_tokens.Add({.text = text, .id = AddId(text, /*special=*/true), .special = true});
  }
  if (const Node node = document["post_processor"]; !node.is_null()) {
    ReadPostProcessor(node);
  } else if (!IsBpe(document["model"])) {
    throw node.Error("is missing, so captions would have no end token");
  }
  ReadTruncation(document["truncation"]);
  ReadPadding(document["padding"]);
}

// As in `tokenizers`, the ids follow from the vocabulary and the order, whatever the list says.
int64_t Tokenizer::Stages::AddId(const std::string& token, bool special) {
  const int64_t id = added_ids.emplace(token, model->Find(token).value_or(size)).first->second;
  size = std::max(size, id + 1);
  if (bytes.empty()) return id;
  bytes.resize(size);
  bytes[id] = special ? "" : token;
  return id;
}

void Tokenizer::Stages::ReadAddedTokens(const Node& list,
                                        std::span<const std::string_view> markers) {
  if (list.is_null()) return;
  for (const Node& item : list.Items()) {
    Span content{item["content"].Text()};
    if (content.text.empty()) continue;
    const bool special =
        item["special"].FlagOr(false) || std::ranges::count(markers, content.text) > 0;
    const int64_t id = AddId(content.text, special);
    const bool normalized = item["normalized"].FlagOr(false);
    if (normalized) normalize(content);
    (normalized ? normalized_tokens : raw_tokens)
        .Add({.text = std::move(content.text),
              .id = id,
              .special = special,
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

absl::StatusOr<Tokenizer> Tokenizer::Read(const std::filesystem::path& file,
                                          std::span<const std::string_view> markers) try {
  VT_ASSIGN_OR_RETURN(const nlohmann::json document, ReadDocument(file));
  Tokenizer tokenizer;
  tokenizer.stages_ = std::make_shared<const Stages>(Node(document), markers);
  return tokenizer;
} catch (const std::exception& error) {
  return Invalid(file.native(), ": ", error.what());
}

std::vector<int64_t> Tokenizer::Stages::Encode(std::string_view text, bool finds_special) const {
  std::vector<int64_t> ids;
  const auto encode_words = [&](const Span& span) {
    std::vector<Span> words;
    split(span, words);
    for (const Span& word : words) model->Encode(word.text, ids);
  };
  const Span whole{Utf8(CodePoints(text)), /*opens_caption=*/true};
  raw_tokens.Split(whole, finds_special, ids, [&](Span span) {
    normalize(span);
    normalized_tokens.Split(span, finds_special, ids, encode_words);
  });
  return ids;
}

std::vector<int64_t> Tokenizer::Encode(std::string_view text, int64_t max_tokens) const {
  const Stages& stages = *stages_;
  std::vector<int64_t> ids = stages.Encode(text, /*finds_special=*/true);
  const int64_t room = max_tokens - std::ssize(stages.opening) - std::ssize(stages.closing);
  const int64_t kept = std::clamp<int64_t>(room, 0, std::ssize(ids));
  if (stages.cuts_start) ids.erase(ids.begin(), ids.end() - kept);
  ids.resize(kept);
  ids.insert(ids.begin(), stages.opening.begin(), stages.opening.end());
  ids.insert(ids.end(), stages.closing.begin(), stages.closing.end());
  return ids;
}

std::vector<int64_t> Tokenizer::EncodeAsText(std::string_view text) const {
  return stages_->Encode(text, /*finds_special=*/false);
}

bool Tokenizer::decodes() const { return !stages_->bytes.empty(); }

std::string Tokenizer::Decode(std::span<const int64_t> ids) const {
  std::string bytes;
  for (const int64_t id : ids) bytes += stages_->bytes.at(id);
  return Utf8(CodePoints(bytes));
}

std::optional<int64_t> Tokenizer::Find(std::string_view token) const {
  const std::optional<int64_t> added = IdIn(stages_->added_ids, token);
  return added ? added : stages_->model->Find(token);
}

int64_t Tokenizer::vocabulary_size() const { return stages_->size; }

std::optional<int64_t> Tokenizer::padding_id() const { return stages_->padding; }

}  // namespace vtrain::text
