#include "worker/text/sentence_piece.h"

#include <bit>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/escaping.h>
#include <google/protobuf/unknown_field_set.h>

#include "common/status.h"
#include "common/text.h"

namespace vtrain::text {
namespace {

using google::protobuf::UnknownField;
using nlohmann::json;

// Field numbers and values of SentencePiece's ModelProto.
enum ModelField { kPieces = 1, kTrainer = 2, kNormalizer = 3 };
enum PieceField { kText = 1, kScore = 2, kKind = 3 };
enum TrainerField { kAlgorithm = 3, kSpaceIsSuffix = 24, kByteFallback = 35 };
enum NormalizerField { kCharacterMap = 2, kAddsPrefix = 3 };
enum PieceKind { kNormal = 1, kUnknown = 2, kControl = 3, kUserDefined = 4 };
constexpr uint64_t kUnigram = 1;

// A Protobuf message, read without its schema.
class Message {
 public:
  absl::Status Parse(std::string_view bytes) {
    if (fields_.ParseFromString(bytes)) return absl::OkStatus();
    return Damaged("is cut short, or is not a SentencePiece model");
  }

  std::vector<std::string_view> Repeated(int number) const {
    std::vector<std::string_view> all;
    for (int i = 0; i < fields_.field_count(); ++i) {
      const UnknownField& field = fields_.field(i);
      if (field.number() == number && field.type() == UnknownField::TYPE_LENGTH_DELIMITED) {
        all.push_back(field.length_delimited());
      }
    }
    return all;
  }

  std::string_view Bytes(int number) const {
    const std::vector<std::string_view> all = Repeated(number);
    return all.empty() ? "" : all.back();
  }

  uint64_t Number(int number, uint64_t absent) const {
    uint64_t value = absent;
    for (int i = 0; i < fields_.field_count(); ++i) {
      const UnknownField& field = fields_.field(i);
      if (field.number() != number) continue;
      if (field.type() == UnknownField::TYPE_VARINT) value = field.varint();
      if (field.type() == UnknownField::TYPE_FIXED32) value = field.fixed32();
    }
    return value;
  }

 private:
  google::protobuf::UnknownFieldSet fields_;
};

absl::Status AddPieces(const Message& model, int64_t extra_ids, json& document) {
  constexpr std::string_view kEnd = "</s>";
  json& vocabulary = document["model"]["vocab"];
  const auto add = [&](std::string_view text, float score, uint64_t kind) {
    if (kind == kUnknown) document["model"]["unk_id"] = vocabulary.size();
    if (kind == kUnknown || kind == kControl || kind == kUserDefined) {
      document["added_tokens"].push_back({{"content", text}, {"normalized", false}});
    }
    if (text == kEnd) {
      document["post_processor"] = json::parse(R"({"type": "TemplateProcessing",
          "single": [{"Sequence": {"id": "A"}}, {"SpecialToken": {"id": "</s>"}}]})");
      document["post_processor"]["special_tokens"][kEnd]["ids"].push_back(vocabulary.size());
    }
    vocabulary.push_back(json::array({text, score}));
  };
  for (const std::string_view bytes : model.Repeated(kPieces)) {
    Message piece;
    VT_RETURN_IF_ERROR(piece.Parse(bytes));
    const std::string_view text = piece.Bytes(kText);
    const auto score = std::bit_cast<float>(static_cast<uint32_t>(piece.Number(kScore, 0)));
    if (ValidUtf8(text) != text || !std::isfinite(score)) {
      return Damaged("piece ", vocabulary.size(), " is damaged");
    }
    add(text, score, piece.Number(kKind, kNormal));
  }
  if (!document["model"].contains("unk_id")) return Invalid("has no piece for unknown text");
  if (!document.contains("post_processor")) return Invalid("has no end token, ", kEnd);
  for (int64_t i = extra_ids - 1; i >= 0; --i) add(absl::StrCat("<extra_id_", i, ">"), 0, kControl);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<json> FromSentencePiece(std::string_view bytes, int64_t extra_ids) {
  Message model, trainer, normalizer;
  VT_RETURN_IF_ERROR(model.Parse(bytes));
  // They follow the pieces, so a file that ends between two pieces lacks them.
  if (model.Repeated(kTrainer).empty() || model.Repeated(kNormalizer).empty()) {
    return Damaged("is cut short, or is not a SentencePiece model");
  }
  VT_RETURN_IF_ERROR(trainer.Parse(model.Bytes(kTrainer)));
  VT_RETURN_IF_ERROR(normalizer.Parse(model.Bytes(kNormalizer)));
  if (trainer.Number(kAlgorithm, kUnigram) != kUnigram) {
    return Invalid("model_type: only unigram is supported");
  }
  if (trainer.Number(kSpaceIsSuffix, 0) != 0) {
    return Invalid("treat_whitespace_as_suffix: is not supported");
  }
  if (normalizer.Number(kAddsPrefix, 1) == 0) return Invalid("add_dummy_prefix: must be true");

  json document = json::parse(R"({"model": {"type": "Unigram"}, "pre_tokenizer": {
      "type": "Sequence", "pretokenizers": [
          {"type": "WhitespaceSplit"}, {"type": "Metaspace", "replacement": "\u2581"}]}})");
  document["model"]["byte_fallback"] = trainer.Number(kByteFallback, 0) != 0;
  if (const std::string_view map = normalizer.Bytes(kCharacterMap); !map.empty()) {
    document["normalizer"] = {{"type", "Precompiled"},
                              {"precompiled_charsmap", absl::Base64Escape(map)}};
  }
  VT_RETURN_IF_ERROR(AddPieces(model, extra_ids, document));
  return document;
}

}  // namespace vtrain::text
