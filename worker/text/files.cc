#include "worker/text/files.h"

#include <string_view>
#include <system_error>
#include <utility>

#include "common/file_descriptor.h"
#include "common/status.h"
#include "common/text.h"

namespace vtrain::text {

absl::StatusOr<std::string> ReadTokenizerFile(const std::filesystem::path& file) {
  VT_ASSIGN_OR_RETURN(std::string bytes, ReadFile(file));
  if (!bytes.starts_with("version https://git-lfs")) return bytes;
  return Invalid(file.native(), ": is a Git LFS pointer; fetch the file with `git lfs pull`");
}

absl::StatusOr<nlohmann::json> ReadJson(const std::filesystem::path& file) try {
  VT_ASSIGN_OR_RETURN(const std::string bytes, ReadTokenizerFile(file));
  return nlohmann::json::parse(bytes);
} catch (const nlohmann::json::exception& error) {
  constexpr size_t kShown = 200;  // The message quotes the last token, however long.
  return Damaged(file.native(),
                 ": is not JSON: ", Printable(std::string_view(error.what()).substr(0, kShown)));
}

absl::StatusOr<nlohmann::json> ReadOptionalObject(const std::filesystem::path& file) {
  std::error_code ignored;
  if (!std::filesystem::exists(file, ignored)) return nlohmann::json::object();
  VT_ASSIGN_OR_RETURN(nlohmann::json document, ReadJson(file));
  if (document.is_object()) return document;
  return Invalid(file.native(), ": expected an object, but found ", document.type_name());
}

absl::StatusOr<nlohmann::json> ReadSettings(const std::filesystem::path& folder) {
  VT_ASSIGN_OR_RETURN(auto settings, ReadOptionalObject(folder / "tokenizer_config.json"));
  if (settings.contains("added_tokens_decoder")) return settings;
  VT_ASSIGN_OR_RETURN(auto special, ReadOptionalObject(folder / "special_tokens_map.json"));
  for (const auto& item : special.items()) settings[item.key()] = std::move(item.value());
  VT_ASSIGN_OR_RETURN(const auto added, ReadOptionalObject(folder / "added_tokens.json"));
  nlohmann::json& by_id = settings["added_tokens_decoder"] = nlohmann::json::object();
  for (const auto& item : added.items()) {
    if (!item.value().is_number_unsigned()) {
      return Invalid((folder / "added_tokens.json").native(), ": '", Printable(item.key()),
                     "' has no id");
    }
    by_id[item.value().dump()] = {{"content", item.key()}};
  }
  return settings;
}

std::string TokenText(const Node& token) {
  return token.is_text() ? token.Text() : token["content"].Text();
}

}  // namespace vtrain::text
