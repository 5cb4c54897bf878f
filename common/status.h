// Early returns for absl::Status. Messages are written for users, and say what is at fault first.
#pragma once

#include <string_view>
#include <utility>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/strings/str_cat.h>

#define VT_RETURN_IF_ERROR(expression)                                            \
  do {                                                                            \
    if (absl::Status vt_status = (expression); !vt_status.ok()) return vt_status; \
  } while (false)

#define VT_CONCAT_INNER(a, b) a##b
#define VT_CONCAT(a, b) VT_CONCAT_INNER(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define VT_ASSIGN_OR_RETURN(target, ...)                                                    \
  auto VT_CONCAT(vt_result, __LINE__) = (__VA_ARGS__);                                      \
  if (!VT_CONCAT(vt_result, __LINE__).ok()) return VT_CONCAT(vt_result, __LINE__).status(); \
  target = *std::move(VT_CONCAT(vt_result, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

namespace vtrain {

template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

template <typename... Pieces>
absl::Status Refused(const Pieces&... pieces) {
  return absl::FailedPreconditionError(absl::StrCat(pieces...));
}

template <typename... Pieces>
absl::Status Damaged(const Pieces&... pieces) {
  return absl::DataLossError(absl::StrCat(pieces...));
}

// Puts "subject: " before an error's message.
inline absl::Status About(std::string_view subject, const absl::Status& status) {
  return status.ok() ? status
                     : absl::Status(status.code(), absl::StrCat(subject, ": ", status.message()));
}

template <typename T>
absl::StatusOr<T> About(std::string_view subject, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return About(subject, result.status());
}

}  // namespace vtrain
