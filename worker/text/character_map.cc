#include "worker/text/character_map.h"

#include <cstring>
#include <memory>

#include <absl/log/check.h>
#include <unicode/brkiter.h>
#include <unicode/utext.h>
#include <unicode/utf8.h>

#include "common/status.h"
#include "common/text.h"

namespace vtrain::text {
namespace {

// The fields of one of the trie's units.
uint32_t Label(uint32_t unit) { return unit & 0x800000ff; }
bool HasLeaf(uint32_t unit) { return (unit & 0x100) != 0; }
uint32_t Offset(uint32_t unit) { return (unit >> 10) << ((unit & 0x200) != 0 ? 8 : 0); }
uint32_t Value(uint32_t unit) { return unit & 0x7fffffff; }

}  // namespace

absl::StatusOr<CharacterMap> CharacterMap::Parse(std::string_view bytes) {
  uint32_t trie_bytes = 0;
  if (bytes.size() < sizeof trie_bytes) return Damaged("is cut short");
  std::memcpy(&trie_bytes, bytes.data(), sizeof trie_bytes);
  bytes.remove_prefix(sizeof trie_bytes);
  if (trie_bytes > bytes.size()) return Damaged("is cut short");
  if (trie_bytes == 0 || trie_bytes % sizeof(uint32_t) != 0) return Damaged("is damaged");
  CharacterMap map;
  map.trie_.resize(trie_bytes / sizeof(uint32_t));
  std::memcpy(map.trie_.data(), bytes.data(), trie_bytes);
  map.replacements_ = bytes.substr(trie_bytes);
  if (ValidUtf8(map.replacements_) != map.replacements_) return Damaged("is damaged");
  for (size_t node = 0; node < map.trie_.size(); ++node) {
    const uint32_t unit = map.trie_[node];
    if (Label(unit) > 0xff || !HasLeaf(unit)) continue;
    const size_t leaf = node ^ Offset(unit);
    if (leaf >= map.trie_.size() || Value(map.trie_[leaf]) >= map.replacements_.size() ||
        U8_IS_TRAIL(map.replacements_[Value(map.trie_[leaf])])) {
      return Damaged("is damaged");
    }
  }
  return map;
}

std::optional<std::string_view> CharacterMap::Find(std::string_view key) const {
  size_t node = Offset(trie_[0]);
  for (const unsigned char byte : key) {
    node ^= byte;
    if (byte == 0 || node >= trie_.size() || Label(trie_[node]) != byte) break;
    const uint32_t unit = trie_[node];
    node ^= Offset(unit);
    if (HasLeaf(unit)) return replacements_.c_str() + Value(trie_[node]);
  }
  return std::nullopt;
}

void CharacterMap::AppendGrapheme(std::string_view grapheme, std::string& result) const {
  constexpr size_t kLongestWhole = 5;
  if (const auto whole = grapheme.size() <= kLongestWhole ? Find(grapheme) : std::nullopt) {
    result += *whole;
    return;
  }
  while (!grapheme.empty()) {
    const std::string_view character = grapheme.substr(0, FirstCharacter(grapheme).bytes);
    result += Find(character).value_or(character);
    grapheme.remove_prefix(character.size());
  }
}

std::string CharacterMap::Apply(std::string_view text) const {
  UErrorCode error = U_ZERO_ERROR;
  const icu::LocalUTextPointer utf8(utext_openUTF8(nullptr, text.data(), text.size(), &error));
  const std::unique_ptr<icu::BreakIterator> graphemes(
      icu::BreakIterator::createCharacterInstance(icu::Locale::getRoot(), error));
  CHECK(U_SUCCESS(error)) << "ICU's data: " << u_errorName(error);
  graphemes->setText(utf8.getAlias(), error);
  std::string result;
  for (int32_t start = 0, end = graphemes->next(); end != icu::BreakIterator::DONE;
       start = end, end = graphemes->next()) {
    AppendGrapheme(text.substr(start, end - start), result);
  }
  return result;
}

}  // namespace vtrain::text
