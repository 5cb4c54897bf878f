#include "worker/dataset/json_reader.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <nlohmann/json.hpp>

#include "common/progress.h"
#include "common/status.h"

namespace vtrain::dataset {

void JsonReader::Object(absl::FunctionRef<void(std::string_view)> member) {
  Expect('{');
  if (Take('}')) return;
  std::string key;
  do {
    String(key);
    Expect(':');
    member(key);
  } while (Take(','));
  Expect('}');
}

void JsonReader::Array(absl::FunctionRef<void()> element) {
  Expect('[');
  if (Take(']')) return;
  do {
    element();
  } while (Take(','));
  Expect(']');
}

void JsonReader::String(std::string& text) {
  text.clear();
  Expect('"');
  bool escapes = false;
  while (HasMore()) {
    const size_t start = next_;
    next_ = std::find_if(buffer_.begin() + static_cast<int64_t>(start), buffer_.end(),
                         [](char c) { return c == '"' || c == '\\'; }) -
            buffer_.begin();
    text.append(buffer_, start, next_ - start);
    if (next_ == buffer_.size()) continue;
    if (buffer_[next_++] == '\\') {
      escapes = true;
      text += '\\';
      if (HasMore()) text += buffer_[next_++];
      continue;
    }
    if (!escapes) return;
    const auto parsed =
        nlohmann::json::parse('"' + text + '"', nullptr, /*allow_exceptions=*/false);
    if (!parsed.is_string()) break;
    text = parsed;
    return;
  }
  Fail("a string is broken");
}

void JsonReader::Skip() {
  constexpr int kMaxDepth = 64;
  if (++skip_depth_ > kMaxDepth) Fail("values nest too deeply");
  if (const char first = Peek(); first == '{') {
    Object([this](std::string_view) { Skip(); });
  } else if (first == '[') {
    Array([this] { Skip(); });
  } else if (first == '"') {
    String(word_);
  } else if (Word().empty()) {
    Fail("expected a value");
  }
  --skip_depth_;
}

void JsonReader::Read(bool& value) {
  value = Word() == "true";
  if (!value && word_ != "false") Fail("expected true or false");
}

void JsonReader::Fail(std::string_view cause) {
  status_.Update(Damaged("it is damaged at byte ", buffer_offset_ + next_, ": ", cause));
  next_ = buffer_.size();
}

absl::Status JsonReader::Finish() {
  Peek();
  if (HasMore()) Fail("more follows its end");
  return status_;
}

bool JsonReader::HasMore() {
  constexpr size_t kBufferBytes = 1 << 16;
  if (next_ < buffer_.size()) return true;
  if (!status_.ok()) return false;
  progress::Tick();
  buffer_offset_ += std::ssize(buffer_);
  absl::StatusOr<std::string> bytes = file_.ReadAt(buffer_offset_, kBufferBytes);
  status_ = bytes.status();
  buffer_ = std::move(bytes).value_or("");
  next_ = 0;
  return !buffer_.empty();
}

char JsonReader::Peek() {
  for (; HasMore(); ++next_) {
    if (!absl::ascii_isspace(buffer_[next_])) return buffer_[next_];
  }
  return 0;
}

bool JsonReader::Take(char wanted) {
  if (Peek() != wanted) return false;
  ++next_;
  return true;
}

void JsonReader::Expect(char wanted) {
  if (!Take(wanted)) Fail(std::string("expected ") + wanted);
}

const std::string& JsonReader::Word() {
  const auto belongs = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '+' || c == '.';
  };
  word_.clear();
  for (Peek(); HasMore() && belongs(buffer_[next_]); ++next_) word_ += buffer_[next_];
  return word_;
}

}  // namespace vtrain::dataset
