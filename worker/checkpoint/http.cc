#include "worker/checkpoint/http.h"

#include <memory>

#include <absl/strings/ascii.h>
#include <curl/curl.h>

#include "common/status.h"
#include "common/text.h"

namespace vtrain::checkpoint {
namespace {

using Handle = std::unique_ptr<CURL, decltype(&curl_easy_cleanup)>;

Handle NewHandle(const HttpRequest& request) {
  constexpr long kPatienceSeconds = 30;
  Handle handle(curl_easy_init(), &curl_easy_cleanup);
  CURL* curl = handle.get();
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "vtrain");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kPatienceSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kPatienceSeconds);
  // Where Python's tools look for a company's own certificates. The last one set wins.
  for (const char* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}) {
    const std::string bundle = Environment(variable);
    if (!bundle.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, bundle.c_str());
  }
  if (!request.bearer_token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request.bearer_token.c_str());
  }
  return handle;
}

absl::Status Unreachable(const std::string& url, CURLcode code) {
  return absl::UnavailableError(absl::StrCat("cannot fetch ", url, ": ", curl_easy_strerror(code)));
}

struct Download {
  static size_t Write(char* bytes, size_t /*one*/, size_t size, Download* self) {
    self->written = self->file.Append({bytes, size});
    self->reached += static_cast<int64_t>(size);
    return self->written.ok() ? size : 0;
  }
  static int Progress(Download* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    return self->go_on(self->reached) ? 0 : 1;
  }

  WritableFile& file;
  const std::function<bool(int64_t)>& go_on;
  int64_t reached;
  absl::Status written;
};

}  // namespace

absl::StatusOr<HttpResponse> HttpHead(const HttpRequest& request) {
  constexpr int kMaxRedirects = 5;
  const Handle handle = NewHandle(request);
  CURL* curl = handle.get();
  curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
  for (int redirects = 0;; ++redirects) {
    if (const CURLcode code = curl_easy_perform(curl); code != CURLE_OK) {
      return Unreachable(request.url, code);
    }
    HttpResponse response;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
    for (curl_header* header = nullptr;
         (header = curl_easy_nextheader(curl, CURLH_HEADER, -1, header)) != nullptr;) {
      response.headers[absl::AsciiStrToLower(header->name)] = header->value;
    }
    const std::string& location = response.headers["location"];
    const char* next = nullptr;
    curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &next);
    const bool same_host = location.starts_with('/') && !location.starts_with("//");
    if (next == nullptr || !same_host || redirects == kMaxRedirects) return response;
    curl_easy_setopt(curl, CURLOPT_URL, std::string(next).c_str());
  }
}

absl::Status HttpDownload(const HttpRequest& request, int64_t offset, WritableFile& file,
                          const std::function<bool(int64_t)>& go_on) {
  const Handle handle = NewHandle(request);
  CURL* curl = handle.get();
  Download download{file, go_on, offset};
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_RESUME_FROM_LARGE, curl_off_t{offset});
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Download::Write);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &download);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, &Download::Progress);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &download);
  const CURLcode code = curl_easy_perform(curl);
  VT_RETURN_IF_ERROR(download.written);
  if (code == CURLE_ABORTED_BY_CALLBACK) return absl::CancelledError("stopped while downloading");
  if (code == CURLE_RANGE_ERROR) return absl::OutOfRangeError("the server cannot resume");
  if (code == CURLE_HTTP_RETURNED_ERROR) {
    int64_t status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    const std::string answer = absl::StrCat("cannot fetch ", request.url, ": HTTP ", status);
    if (status != 401 && status != 403) return absl::UnavailableError(answer);
    return Invalid(answer,
                   "; set HF_TOKEN to a token that may read it, or check that no proxy blocks the "
                   "hub's storage");
  }
  return code == CURLE_OK ? file.Sync() : Unreachable(request.url, code);
}

std::string UrlEncode(const std::string& segment) {
  const std::unique_ptr<char, decltype(&curl_free)> encoded(
      curl_easy_escape(nullptr, segment.c_str(), 0), &curl_free);
  return encoded.get();
}

}  // namespace vtrain::checkpoint
