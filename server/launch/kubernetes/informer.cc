#include "server/launch/kubernetes/informer.h"

#include <algorithm>
#include <cmath>

#include <absl/log/log.h>
#include <absl/random/random.h>

#include "common/status.h"

namespace vtrain::server::kubernetes {

Clock::duration BackOff::Next() {
  const double longest = std::min(5000.0, 250 * std::exp2(failures_++));
  return std::chrono::milliseconds(
      std::lround(absl::Uniform(absl::BitGen(), longest / 2, longest)));
}

absl::Status Informer::List(const std::stop_token& stop) {
  std::vector<Json> all;
  std::string rest, version;
  do {
    VT_ASSIGN_OR_RETURN(
        const Json page,
        api_.Call("GET", path_ + "&limit=500&continue=" + ApiClient::Escape(rest), {}, stop));
    for (const Json& item : At(page, "/items")) all.push_back(item);
    rest = TextAt(page, "/metadata/continue");
    version = TextAt(page, "/metadata/resourceVersion");
  } while (!rest.empty());
  // An empty list would be taken for the end of every job.
  if (version.empty()) return absl::UnavailableError("the Kubernetes API server sent no list");
  version_ = version;
  listener_.on_list(all);
  return absl::OkStatus();
}

absl::Status Informer::Handle(const Json& event) {
  const std::string type = TextAt(event, "/type");
  const Json& object = At(event, "/object");
  if (type == "ERROR") return StatusOfReply(NumberAt(object, "/code"), object);
  version_ = TextAt(object, "/metadata/resourceVersion");
  if (version_.empty()) return absl::UnavailableError("the Kubernetes API server sent no event");
  if (type != "BOOKMARK") listener_.on_change(object, type == "DELETED");
  return absl::OkStatus();
}

void Informer::FollowUntil(const std::stop_token& stop) {
  BackOff back_off;
  while (!stop.stop_requested()) {
    const Clock::time_point begun = Clock::now();
    absl::Status status = version_.empty() ? List(stop) : absl::OkStatus();
    if (status.ok()) {
      status = api_.Watch(
          path_ + "&resourceVersion=" + ApiClient::Escape(version_),
          [this](const Json& event) { return Handle(event); }, stop);
    }
    if (stop.stop_requested()) return;
    if (!status.ok()) version_.clear();
    if (!status.ok() && !absl::IsOutOfRange(status)) {
      LOG_EVERY_N_SEC(WARNING, 10) << status.message();
      listener_.on_trouble(status);
    }
    // Also a watch that ends well, but at once, must not be repeated at full speed.
    if (Clock::now() - begun > std::chrono::seconds(10)) back_off.Reset();
    Sleep(back_off.Next(), stop);
  }
}

}  // namespace vtrain::server::kubernetes
