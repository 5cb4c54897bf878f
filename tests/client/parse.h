#pragma once

#include <string>

#include <absl/log/check.h>
#include <google/protobuf/text_format.h>

namespace vtrain::test {

// A message from Protobuf's text form.
template <typename Message>
Message Parse(const std::string& text) {
  Message message;
  CHECK(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

}  // namespace vtrain::test
