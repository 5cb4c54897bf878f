#include "worker/text/vocabulary_files.h"

#include <algorithm>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "common/status.h"
#include "worker/text/files.h"
#include "worker/text/node.h"

namespace vtrain::text {
namespace {

using nlohmann::json;

constexpr char kStart[] = "<|startoftext|>", kEnd[] = "<|endoftext|>";
constexpr char kClipStages[] = R"json({
  "normalizer": {"type": "Sequence", "normalizers": [
    {"type": "NFC"},
    {"type": "Replace", "pattern": {"Regex": "\\s+"}, "content": " "},
    {"type": "Lowercase"}]},
  "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
    {"type": "Split", "behavior": "Removed", "invert": true, "pattern": {"Regex":
"<\\|(?:start|end)oftext\\|>|'(?:[stmd]|re|ve|ll)|\\p{L}+|\\p{N}|[^\\s\\p{L}\\p{N}]+"}},
    {"type": "ByteLevel", "add_prefix_space": false}]},
  "model": {"type": "BPE", "end_of_word_suffix": "</w>"},
  "post_processor": {"type": "RobertaProcessing"}})json";
constexpr char kQwen2Stages[] = R"json({
  "normalizer": {"type": "NFC"},
  "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
    {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": ""}},
    {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}]},
  "model": {"type": "BPE"},
  "decoder": {"type": "ByteLevel"}})json";
constexpr char kQwen2Words[] = R"((?i:'(?:[stmd]|re|ve|ll))|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|)"
                               R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

json Merges(std::string_view bytes) {
  json merges = json::array();
  for (const std::string_view whole : absl::StrSplit(bytes, '\n')) {
    const std::string_view line = absl::StripSuffix(whole, "\r");
    if (!line.empty() && !line.starts_with("#version")) merges.push_back(line);
  }
  return merges;
}

json AddedToken(const Node& token, bool special = true) {
  json entry{{"content", TokenText(token)}, {"special", special}};
  if (token.is_text()) return entry;
  entry["special"] = token["special"].FlagOr(special);
  entry["normalized"] = token["normalized"].FlagOr(!token["special"].FlagOr(special));
  for (const char* flag : {"single_word", "lstrip", "rstrip"}) {
    entry[flag] = token[flag].FlagOr(false);
  }
  return entry;
}

// In the order of their ids, and then the special ones that are not among them. Of a special
// token with several roles, the last role's flags count.
json AddedTokens(const Node& settings, const json& special) {
  std::map<int64_t, json> by_id;
  for (const auto& [number, token] : settings["added_tokens_decoder"].Entries()) {
    int64_t id = 0;
    if (!absl::SimpleAtoi(number, &id)) throw token.Error("is not listed under its id");
    by_id[id] = AddedToken(token, /*special=*/false);
  }
  json tokens = json::array();
  for (const auto& [id, token] : by_id) tokens.push_back(token);
  for (const json& token : special) {
    const auto same = [&](const json& other) { return other["content"] == token["content"]; };
    if (std::ranges::none_of(tokens, same)) {
      tokens.push_back(*std::find_if(special.rbegin(), special.rend(), same));
    }
  }
  return tokens;
}

json ClipDocument(const json& vocabulary, const Node& settings, json& special) {
  const auto special_token = [&](const char* key, const char* usual) {
    const Node given = settings[key];
    special.push_back(given.is_null() ? json{{"content", usual}} : AddedToken(given));
    const std::string token = special.back()["content"];
    if (!vocabulary.contains(token) || !vocabulary[token].is_number()) {
      throw given.Error("'" + token + "' is not in vocab.json, which must be CLIP's");
    }
    return json::array({token, vocabulary[token]});
  };
  json document = json::parse(kClipStages);
  document["post_processor"]["cls"] = special_token("bos_token", kStart);
  document["post_processor"]["sep"] = special_token("eos_token", kEnd);
  document["model"]["unk_token"] = special_token("unk_token", kEnd)[0];
  return document;
}

json Qwen2Document(json& special) {
  json document = json::parse(kQwen2Stages);
  document["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"] = kQwen2Words;
  special.push_back(AddedToken(Node(json(kEnd))));
  return document;
}

json Document(json vocabulary, json merges, const Node& settings) {
  const std::string kind = settings["tokenizer_class"].TextOr("CLIPTokenizer");
  const bool is_clip = kind.starts_with("CLIPTokenizer");
  if (!is_clip && !kind.starts_with("Qwen2Tokenizer")) {
    throw settings["tokenizer_class"].Unsupported(
        "CLIPTokenizer and Qwen2Tokenizer; name a tokenizer.json in place of vocab.json");
  }
  json special = json::array();
  json document = is_clip ? ClipDocument(vocabulary, settings, special) : Qwen2Document(special);
  const Node padding = settings["pad_token"];
  special.push_back(padding.is_null() ? json{{"content", kEnd}} : AddedToken(padding));
  document["padding"]["pad_token"] = special.back()["content"];
  for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
    if (!settings[key].is_list()) continue;
    for (const Node& token : settings[key].Items()) special.push_back(AddedToken(token));
  }
  document["added_tokens"] = AddedTokens(settings, special);
  document["model"]["vocab"] = std::move(vocabulary);
  document["model"]["merges"] = std::move(merges);
  return document;
}

}  // namespace

absl::StatusOr<json> FromVocabularyFiles(const std::filesystem::path& vocabulary_file) try {
  const std::filesystem::path folder = vocabulary_file.parent_path();
  VT_ASSIGN_OR_RETURN(json vocabulary, ReadJson(vocabulary_file));
  VT_ASSIGN_OR_RETURN(const std::string merges, ReadTokenizerFile(folder / "merges.txt"));
  VT_ASSIGN_OR_RETURN(const json settings, ReadSettings(folder));
  return Document(std::move(vocabulary), Merges(merges), Node(settings));
} catch (const std::invalid_argument& error) {
  return Invalid(vocabulary_file.native(), ": in the settings beside it, ", error.what());
}

}  // namespace vtrain::text
