// The little of HTTP that downloads need, over libcurl.
#pragma once

#include <functional>
#include <map>
#include <string>

#include <absl/status/statusor.h>

#include "common/file_system.h"

namespace vtrain::checkpoint {

struct HttpRequest {
  std::string url;
  // Never sent to another host that a redirect names.
  std::string bearer_token;
};

struct HttpResponse {
  int64_t status = 0;
  // Names are in lower case.
  std::map<std::string, std::string> headers;
};

// Follows only redirects within the host. UNAVAILABLE if there is no answer.
absl::StatusOr<HttpResponse> HttpHead(const HttpRequest& request);

// Appends the body from `offset` on. OUT_OF_RANGE if the server cannot start there. `go_on` is
// told often how far into the body the file reaches, and cancels by returning false.
absl::Status HttpDownload(const HttpRequest& request, int64_t offset, WritableFile& file,
                          const std::function<bool(int64_t)>& go_on);

// Percent-encodes one segment of a URL's path.
std::string UrlEncode(const std::string& segment);

}  // namespace vtrain::checkpoint
