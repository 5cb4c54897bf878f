#include "worker/recipes/encoders/text_encoder.h"

#include <utility>

#include "common/cancellation.h"
#include "worker/checkpoint/hub.h"
#include "worker/checkpoint/pretrained.h"
#include "worker/checkpoint/weights_source.h"
#include "worker/engine/recipe.h"
#include "worker/recipes/shared/model_spec.h"
#include "worker/text/clean_prompt.h"

namespace vtrain::recipes {
namespace {

namespace fs = std::filesystem;

std::string Known(const std::string& name) {
  if (name.empty() || name == "t5" || name == "umt5") return name;
  throw std::invalid_argument("'" + name +
                              "' is not a text encoder that vtrain has; it has t5, umt5");
}

}  // namespace

absl::StatusOr<fs::path> FindTokenizer(const std::string& folder,
                                       const engine::Cancelled& cancelled) {
  for (const char* name : {"tokenizer.json", "spiece.model", "vocab.json"}) {
    absl::StatusOr<fs::path> file = checkpoint::Locate(folder, name, cancelled);
    if (!absl::IsNotFound(file.status())) return file;
  }
  return Invalid(folder, " has no tokenizer.json, spiece.model or vocab.json");
}

absl::StatusOr<text::Tokenizer> ReadTokenizerFor(const fs::path& file, int64_t vocabulary) {
  VT_ASSIGN_OR_RETURN(text::Tokenizer tokenizer, text::Tokenizer::Read(file));
  if (tokenizer.vocabulary_size() <= vocabulary) return tokenizer;
  return Invalid("has ", tokenizer.vocabulary_size(), " tokens, but the text encoder knows only ",
                 vocabulary);
}

absl::StatusOr<std::unique_ptr<TextEncoder>> TextEncoder::Create(v1::Encoders& spec,
                                                                 const v1::Encoders* resumed,
                                                                 const std::string& key,
                                                                 at::ScalarType type) {
  const std::string own_key = key + ".text";
  v1::Model& source = *spec.mutable_text();
  VT_ASSIGN_OR_RETURN(const nlohmann::json config,
                      ResolveConfig(source, resumed == nullptr ? nullptr : &resumed->text(),
                                    own_key, [](const nlohmann::json& found) {
                                      return Known(TextOf(found, "model_type"));
                                    }));
  VT_RETURN_IF_ERROR(
      Catching(own_key + ".architecture: ", [&] { return Known(source.architecture()); }).status());
  if (spec.tokenizer().empty())
    spec.set_tokenizer(checkpoint::SourceName::Parse(source.from()).folder);
  VT_ASSIGN_OR_RETURN(auto encoder, Catching(own_key + ".config.", [&] {
                        return std::make_unique<TextEncoder>(spec, key, type, config);
                      }));
  VT_RETURN_IF_ERROR(KeepConfig(source, encoder->model_.Config()));
  return encoder;
}

TextEncoder::TextEncoder(v1::Encoders spec, std::string key, at::ScalarType type,
                         const nlohmann::json& config)
    : spec_(std::move(spec)),
      key_(std::move(key)),
      type_(type),
      model_(config, spec_.text().architecture() == "umt5") {
  model_.SetTraining(false);
}

absl::StatusOr<fs::path> TextEncoder::TokenizerFile(const engine::Cancelled& cancelled) const {
  return About(key_ + ".tokenizer", FindTokenizer(spec_.tokenizer(), cancelled));
}

absl::Status TextEncoder::ReadTokenizer(const engine::Cancelled& cancelled) {
  if (tokenizer_) return absl::OkStatus();
  VT_ASSIGN_OR_RETURN(const fs::path file, TokenizerFile(cancelled));
  VT_ASSIGN_OR_RETURN(tokenizer_,
                      About(key_ + ".tokenizer", ReadTokenizerFor(file, model_.vocabulary_size())));
  return absl::OkStatus();
}

absl::Status TextEncoder::CheckTokenizer() {
  if (checkpoint::IsHubName(spec_.tokenizer())) return absl::OkStatus();
  return ReadTokenizer(Never);
}

engine::Encoder TextEncoder::Encoder(const std::string& field) {
  const auto read = [this](const engine::Cancelled& cancelled) {
    return ReadChecked(spec_.text(), key_ + ".text",
                       std::bind_front(&models::t5::Encoder::Import, &model_),
                       engine::ShapesOf(model_), cancelled);
  };
  const auto files =
      [this](const engine::Cancelled& cancelled) -> absl::StatusOr<std::vector<fs::path>> {
    VT_ASSIGN_OR_RETURN(const fs::path tokenizer, TokenizerFile(cancelled));
    VT_ASSIGN_OR_RETURN(auto all, About(key_ + ".text.from",
                                        checkpoint::WeightFiles(spec_.text().from(), cancelled)));
    all.push_back(tokenizer);
    return all;
  };
  const auto encode = [this](const engine::EncoderInput& input) -> absl::StatusOr<at::Tensor> {
    VT_RETURN_IF_ERROR(ReadTokenizer(Never));
    const std::string caption = text::CleanPrompt(input.caption);
    const int64_t room = spec_.text_tokens();
    const std::vector<int64_t> ids = tokenizer_->Encode(caption, room);
    if (std::ssize(ids) == room && std::ssize(tokenizer_->Encode(caption, room + 1)) > room) {
      input.remark(absl::StrCat("its text is cut to the ", room, " tokens of ", key_,
                                ".text_tokens, as is any other that is too long"));
    }
    return model_.Encode(
        at::tensor(ids, at::device(at::kCPU).dtype(at::kLong)).to(input.device).unsqueeze(0))[0];
  };
  return {.field = field,
          .reads = engine::Encoder::Reads::kCaption,
          .model = {&model_, read, type_},
          .files = files,
          .settings = {{"config", model_.Config().dump()},
                       {"entry", spec_.text().entry()},
                       {"precision", c10::toString(type_)},
                       {"text_tokens", absl::StrCat(spec_.text_tokens())}},
          .encode = encode,
          .shape = [this](int64_t /*frames*/, media::FrameSize /*size*/) {
            return std::vector<int64_t>{spec_.text_tokens(), width()};
          }};
}

}  // namespace vtrain::recipes
