#include "server/launch/kubernetes/api_client.h"

#include <algorithm>
#include <condition_variable>
#include <memory>

#include <absl/strings/ascii.h>
#include <curl/curl.h>

#include "common/file_descriptor.h"
#include "common/status.h"
#include "common/text.h"

namespace vtrain::server::kubernetes {
namespace {

using std::chrono::seconds;

constexpr seconds kCallTime{30};
// The server ends a watch after this. One that lasts much longer has lost its server.
constexpr seconds kWatchTime{120};
constexpr seconds kLongestThrottle{60};

Json Parse(std::string_view text) { return Json::parse(text, nullptr, /*allow_exceptions=*/false); }

}  // namespace

const Json& At(const Json& object, const std::string& pointer) {
  static const Json nothing;
  const Json::json_pointer place(pointer);
  return object.contains(place) ? object.at(place) : nothing;
}

std::string TextAt(const Json& object, const std::string& pointer) {
  const Json& value = At(object, pointer);
  return value.is_string() ? value.get<std::string>() : "";
}

int64_t NumberAt(const Json& object, const std::string& pointer) {
  const Json& value = At(object, pointer);
  return value.is_number_integer() ? value.get<int64_t>() : 0;
}

bool Sleep(Clock::duration time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
  return !stop.stop_requested();
}

absl::Status StatusOfReply(int64_t code, const Json& body) {
  if (code / 100 == 2) return absl::OkStatus();
  std::string message = absl::StrCat("the Kubernetes API server answered ", code);
  if (const std::string said = TextAt(body, "/message"); !said.empty()) message += ": " + said;
  switch (code) {
    case 400:
    case 422:
      return Invalid(message);
    case 401:
      return absl::UnauthenticatedError(message);
    case 403:
      return absl::PermissionDeniedError(message);
    case 404:
      return absl::NotFoundError(message);
    case 409:
      return absl::AlreadyExistsError(message);
    case 410:
      return absl::OutOfRangeError(message);
    default:
      return code == 429 || code >= 500 ? absl::UnavailableError(message) : Refused(message);
  }
}

struct ApiClient::Exchange {
  std::string method, path, body;
  seconds time_limit;
  std::stop_token stop;
  std::function<absl::Status(const Json&)> on_line;  // Unset to keep the whole reply.

  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl{curl_easy_init(), &curl_easy_cleanup};
  std::string reply;
  absl::Status refused;  // By on_line.

  int64_t Code() const {
    int64_t code = 0;
    curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  static size_t Receive(char* bytes, size_t /*one*/, size_t count, void* self) {
    auto& exchange = *static_cast<Exchange*>(self);
    std::string& reply = exchange.reply.append(bytes, count);
    if (!exchange.on_line || exchange.Code() != 200) return count;
    for (size_t end = reply.find('\n'); end != std::string::npos; end = reply.find('\n')) {
      exchange.refused = exchange.on_line(Parse({reply.data(), end}));
      if (!exchange.refused.ok()) return CURL_WRITEFUNC_ERROR;
      reply.erase(0, end + 1);
    }
    return count;
  }

  static int Stopped(void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    return static_cast<Exchange*>(self)->stop.stop_requested() ? 1 : 0;
  }

  CURLcode Run(const std::string& url, const std::string& authority, const std::string& token,
               char* error) {
    const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
        curl_slist_append(nullptr, "Content-Type: application/json"), &curl_slist_free_all);
    curl_slist_append(headers.get(), "Accept: application/json");
    curl_slist_append(headers.get(), ("Authorization: Bearer " + token).c_str());
    CURL* handle = curl.get();
    curl_easy_setopt(handle, CURLOPT_URL, (url + path).c_str());
    curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "https");
    curl_easy_setopt(handle, CURLOPT_PROXY, "");
    curl_easy_setopt(handle, CURLOPT_CAINFO, authority.c_str());
    curl_easy_setopt(handle, CURLOPT_CAPATH, nullptr);
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, method.c_str());
    if (!body.empty()) curl_easy_setopt(handle, CURLOPT_POSTFIELDS, body.c_str());
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers.get());
    curl_easy_setopt(handle, CURLOPT_USERAGENT, "vt-server");
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, 10L);
    curl_easy_setopt(handle, CURLOPT_TIMEOUT, time_limit.count());
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, error);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, &Receive);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, this);
    curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, &Stopped);
    curl_easy_setopt(handle, CURLOPT_XFERINFODATA, this);
    curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
    return curl_easy_perform(handle);
  }
};

absl::Status ApiClient::Perform(Exchange& exchange) {
  std::unique_lock lock(mutex_);
  const Clock::duration throttle = throttled_until_ - Clock::now();
  lock.unlock();
  if (!Sleep(throttle, exchange.stop)) return absl::CancelledError();
  VT_ASSIGN_OR_RETURN(const std::string token, ReadFile(credentials_ / "token"));
  std::string error(CURL_ERROR_SIZE, '\0');
  const CURLcode result = exchange.Run(
      url_, credentials_ / "ca.crt", std::string(absl::StripAsciiWhitespace(token)), error.data());
  VT_RETURN_IF_ERROR(exchange.refused);
  error.resize(error.find('\0'));
  if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE) {
    return Refused("cannot trust the Kubernetes API server at ", url_, " by ",
                   (credentials_ / "ca.crt").string(), ": ", error);
  }
  if (result != CURLE_OK) {
    return absl::UnavailableError("cannot reach the Kubernetes API server: " + ValidUtf8(error));
  }
  if (exchange.Code() == 429) {
    curl_off_t asked = 0;
    curl_easy_getinfo(exchange.curl.get(), CURLINFO_RETRY_AFTER, &asked);
    lock.lock();
    throttled_until_ = Clock::now() + std::clamp(seconds(asked), seconds(1), kLongestThrottle);
  }
  return exchange.Code() / 100 == 2 ? absl::OkStatus()
                                    : StatusOfReply(exchange.Code(), Parse(exchange.reply));
}

absl::StatusOr<Json> ApiClient::Call(const std::string& method, const std::string& path,
                                     const Json& body, const std::stop_token& stop) {
  Exchange exchange{method, path, body.is_null() ? "" : body.dump(), kCallTime, stop};
  VT_RETURN_IF_ERROR(Perform(exchange));
  Json reply = Parse(exchange.reply);
  if (reply.is_object()) return reply;
  return absl::UnavailableError("the Kubernetes API server's answer is not JSON");
}

absl::Status ApiClient::Watch(const std::string& path,
                              const std::function<absl::Status(const Json&)>& on_event,
                              const std::stop_token& stop) {
  const std::string watch = absl::StrCat(
      path, "&watch=true&allowWatchBookmarks=true&timeoutSeconds=", kWatchTime.count());
  Exchange exchange{"GET", watch, "", kWatchTime + kCallTime, stop, on_event};
  return Perform(exchange);
}

std::string ApiClient::Escape(std::string_view parameter) {
  if (parameter.empty()) return "";
  const std::unique_ptr<char, decltype(&curl_free)> escaped(
      curl_easy_escape(nullptr, parameter.data(), static_cast<int>(parameter.size())), &curl_free);
  return escaped.get();
}

}  // namespace vtrain::server::kubernetes
