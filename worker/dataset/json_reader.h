#pragma once

#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include "common/file_descriptor.h"

namespace vtrain::dataset {

// Reads a JSON file of any size value by value, as its caller expects them. After the first error
// every value is empty, so the caller need only ask `Finish`.
class JsonReader {
 public:
  explicit JsonReader(FileDescriptor file) : file_(std::move(file)) {}

  // Each callback must read or skip one value.
  void Object(absl::FunctionRef<void(std::string_view key)> member);
  void Array(absl::FunctionRef<void()> element);
  void String(std::string& text);
  void Skip();

  void Read(bool& value);
  template <typename Number>
  void Read(Number& number) {
    const std::string& word = Word();
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    if (error != std::errc() || end != word.data() + word.size()) Fail("expected a number");
  }

  void Fail(std::string_view cause);
  // The first error, if any. Nothing may follow the document.
  absl::Status Finish();

 private:
  // False at the end of the file, and after an error.
  bool HasMore();
  // The next character that is not white space, or 0.
  char Peek();
  bool Take(char wanted);
  void Expect(char wanted);
  // A number or a literal.
  const std::string& Word();

  FileDescriptor file_;
  std::string buffer_;
  int64_t buffer_offset_ = 0;
  size_t next_ = 0;
  int skip_depth_ = 0;
  std::string word_;
  absl::Status status_;
};

}  // namespace vtrain::dataset
