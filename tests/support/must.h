#pragma once

#include <string>
#include <utility>

#include <absl/log/check.h>
#include <absl/status/statusor.h>
#include <gmock/gmock.h>

#define ASSERT_OK(status) ASSERT_EQ(status, absl::OkStatus())

namespace vtrain::test {

// The value of a result that a test's set-up cannot do without.
template <typename T>
T Must(absl::StatusOr<T> result) {
  CHECK_OK(result.status());
  return *std::move(result);
}

inline const absl::Status& StatusOf(const absl::Status& status) { return status; }
template <typename T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

template <typename Result>
testing::AssertionResult FailsWith(const Result& result, const std::string& text) {
  const absl::Status& status = StatusOf(result);
  if (!status.ok() && status.message().find(text) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "got " << status << "\nnot an error with: " << text;
}

}  // namespace vtrain::test
