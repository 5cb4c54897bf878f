#include "server/files/log_reader.h"

#include <algorithm>

#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include "common/status.h"
#include "common/text.h"

namespace vtrain::server {
namespace {

constexpr int64_t kPieceBytes = 64 << 10;

}  // namespace

absl::StatusOr<std::vector<int>> LogReader::Attempts() const {
  VT_ASSIGN_OR_RETURN(const std::vector<std::string> names, files_.Names("logs"));
  std::vector<int> attempts;
  for (std::string_view name : names) {
    if (int number = 0;
        absl::ConsumePrefix(&name, "attempt-") &&
        absl::ConsumeSuffix(&name, absl::StrCat("-rank-", request_.rank(), ".log")) &&
        absl::SimpleAtoi(name, &number) && number > 0) {
      attempts.push_back(number);
    }
  }
  std::ranges::sort(attempts);
  return attempts;
}

absl::Status LogReader::Open(int attempt) {
  VT_ASSIGN_OR_RETURN(file_, files_.OpenFile(absl::StrCat("logs/attempt-", attempt, "-rank-",
                                                          request_.rank(), ".log")));
  attempt_ = attempt;
  offset_ = 0;
  return absl::OkStatus();
}

absl::Status LogReader::SeekToTail() {
  int lines = request_.tail_lines();
  // The last byte starts no line, even if it is a newline.
  for (int64_t end = file_.artifact.bytes() - 1; end > 0; end -= kPieceBytes) {
    const int64_t begin = std::max<int64_t>(0, end - kPieceBytes);
    VT_ASSIGN_OR_RETURN(const std::string piece, file_.descriptor.ReadAt(begin, end - begin));
    for (int64_t i = std::ssize(piece); i > 0; --i) {
      if (piece[i - 1] != '\n' || --lines > 0) continue;
      offset_ = begin + i;
      return absl::OkStatus();
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<v1::StreamLogsResponse>> LogReader::Next(bool complete) {
  // Listed before the reading, so that a log is left only once nothing more can come to it.
  VT_ASSIGN_OR_RETURN(const std::vector<int> attempts, Attempts());
  if (attempt_ == 0) {
    if (request_.attempt() == 0 && attempts.empty()) return std::nullopt;
    VT_RETURN_IF_ERROR(Open(request_.attempt() > 0 ? request_.attempt() : attempts.back()));
    offset_ = request_.offset();
    if (request_.tail_lines() > 0) VT_RETURN_IF_ERROR(SeekToTail());
  }
  const auto later = std::ranges::upper_bound(attempts, attempt_);
  const bool superseded = request_.follow() && later != attempts.end();
  VT_ASSIGN_OR_RETURN(std::string text, file_.descriptor.ReadAt(offset_, kPieceBytes));
  const size_t whole_lines = text.rfind('\n') + 1;
  const bool full = std::ssize(text) == kPieceBytes;
  if (full ? whole_lines > 0 : !complete && !superseded) text.resize(whole_lines);
  if (text.empty()) {
    if (!superseded) return std::nullopt;
    VT_RETURN_IF_ERROR(Open(*later));
    return Next(complete);
  }
  offset_ += std::ssize(text);
  v1::StreamLogsResponse response;
  response.set_text(ValidUtf8(text));
  response.set_attempt(attempt_);
  response.set_next_offset(offset_);
  return response;
}

}  // namespace vtrain::server
