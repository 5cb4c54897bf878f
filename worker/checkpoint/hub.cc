#include "worker/checkpoint/hub.h"

#include <algorithm>
#include <thread>
#include <utility>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <absl/time/clock.h>

#include "common/file_descriptor.h"
#include "common/file_system.h"
#include "common/path_roots.h"
#include "common/progress.h"
#include "common/status.h"
#include "common/text.h"
#include "worker/checkpoint/http.h"

namespace vtrain::checkpoint {
namespace {

namespace fs = std::filesystem;

std::string Setting(const char* variable, const std::string& otherwise) {
  const std::string value = Environment(variable);
  return value.empty() ? otherwise : value;
}

std::string Home() {
  return Setting("HF_HOME",
                 Setting("XDG_CACHE_HOME", Environment("HOME") + "/.cache") + "/huggingface");
}

std::string ReadLine(const fs::path& path) {
  return std::string(absl::StripAsciiWhitespace(ReadFile(path).value_or("")));
}

// Another rank or job may be downloading the same file.
absl::StatusOr<FileDescriptor> AwaitLock(const fs::path& path, const DownloadMeter& meter,
                                         const std::function<bool()>& cancelled) {
  for (; !cancelled(); std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
    absl::StatusOr<FileDescriptor> lock = LockFile(path);
    if (!absl::IsUnavailable(lock.status())) return lock;
    meter.WaitingForAnother();
    progress::Tick();
  }
  return absl::CancelledError("stopped while downloading");
}

std::string Endpoint() {
  return std::string(absl::StripSuffix(Setting("HF_ENDPOINT", "https://huggingface.co"), "/"));
}

bool IsHash(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isxdigit);
}

class HubFile {
 public:
  static absl::StatusOr<HubFile> Parse(const std::string& source, const std::string& name) {
    std::vector<std::string> parts = absl::StrSplit(
        absl::StrCat(absl::StripPrefix(source, "hf://"), "/", name), '/', absl::SkipEmpty());
    const auto is_dots = [](const std::string& part) { return part == "." || part == ".."; };
    HubFile file;
    if (parts.size() >= 3) {
      std::tie(parts[1], file.revision_) =
          std::pair<std::string, std::string>(absl::StrSplit(parts[1], absl::MaxSplits('@', 1)));
    }
    if (parts.size() < 3 || std::ranges::any_of(parts, is_dots) || is_dots(file.revision_)) {
      return Invalid("'", source, "' is not of the form hf://owner/repo[@revision][/subfolder]");
    }
    if (file.revision_.empty()) file.revision_ = "main";
    file.repository_ = parts[0] + "/" + parts[1];
    file.path_ = absl::StrJoin(parts.begin() + 2, parts.end(), "/");
    file.cache_ = HubCache() / absl::StrCat("models--", parts[0], "--", parts[1]);
    parts.insert(parts.begin() + 2, {"resolve", file.revision_});
    std::string& url = file.request_.url;
    url = Endpoint();
    for (const std::string& part : parts) url += "/" + UrlEncode(part);
    file.request_.bearer_token = Setting("HF_TOKEN", ReadLine(Home() + "/token"));
    return file;
  }

  absl::StatusOr<fs::path> Fetch(const std::function<bool()>& cancelled) const {
    if (HubIsOffline()) {
      return CachedOr(absl::NotFoundError(
          absl::StrCat(path_, " of ", repository_, " is not cached, and HF_HUB_OFFLINE is set")));
    }
    absl::StatusOr<HttpResponse> head = HttpHead(request_);
    if (!head.ok()) return CachedOr(head.status());
    if (head->status >= 400) return CachedOr(Refusal(*head));
    const auto header = [&](const char* linked, const char* plain) {
      return head->headers[head->headers.contains(linked) ? linked : plain];
    };
    std::string etag(absl::StripPrefix(header("x-linked-etag", "etag"), "W/"));
    std::erase(etag, '"');
    const std::string commit = head->headers["x-repo-commit"];
    // Both become file names.
    if (!IsHash(etag) || !IsHash(commit))
      return Refused(request_.url, " is not a model hub's file");
    int64_t size = 0;
    if (!absl::SimpleAtoi(header("x-linked-size", "content-length"), &size)) size = -1;
    return Store(commit, etag, size, cancelled);
  }

  absl::StatusOr<fs::path> CachedOr(const absl::Status& error) const {
    const std::string known = ReadLine(cache_ / "refs" / revision_);
    const fs::path cached = Snapshot(known.empty() ? revision_ : known);
    if (Exists(cached)) return cached;
    return error;
  }

 private:
  fs::path Snapshot(const std::string& commit) const {
    return cache_ / "snapshots" / commit / path_;
  }

  absl::Status Refusal(HttpResponse& response) const {
    const std::string& code = response.headers["x-error-code"];
    const bool anonymous = request_.bearer_token.empty();
    if (code == "GatedRepo") {
      return Invalid(repository_, " is gated",
                     anonymous ? "" : ", and the token has no access to it",
                     "; accept its terms at ", Endpoint(), "/", repository_,
                     ", and set HF_TOKEN to a token of that account");
    }
    // The hub does not tell a stranger whether a private repository exists.
    if (code == "RepoNotFound") {
      return Invalid("the hub has no repository ", repository_,
                     ", or it is private; check the name, ",
                     anonymous ? "and set HF_TOKEN if it is private"
                               : "and that the token in HF_TOKEN or the saved login may read it");
    }
    if (code == "RevisionNotFound") return Invalid(repository_, " has no revision ", revision_);
    if (response.status == 404) {
      return absl::NotFoundError(absl::StrCat(repository_, " has no ", path_));
    }
    const std::string answer =
        absl::StrCat("the hub answered HTTP ", response.status, " for ", repository_);
    if (response.status != 401 && response.status != 403) return absl::UnavailableError(answer);
    return Invalid(
        answer, "; check the name, ",
        anonymous ? "and set HF_TOKEN if it is private or gated"
                  : "and that the token in HF_TOKEN or the saved login is valid and may read it");
  }

  absl::StatusOr<fs::path> Store(const std::string& commit, const std::string& etag, int64_t size,
                                 const std::function<bool()>& cancelled) const {
    FileSystem files;
    const fs::path blob = cache_ / "blobs" / etag;
    const fs::path link = Snapshot(commit);
    const fs::path reference = cache_ / "refs" / revision_;
    const bool referenced = commit == revision_ || ReadLine(reference) == commit;
    if (referenced && Exists(link)) return link;
    const fs::path lock = cache_.parent_path() / ".locks" / cache_.filename() / (etag + ".lock");
    for (const fs::path& path : {blob, link, reference, lock}) {
      VT_RETURN_IF_ERROR(files.EnsureFolder(path.parent_path()));
    }
    DownloadMeter meter(repository_ + "/" + path_, size);
    VT_ASSIGN_OR_RETURN(const FileDescriptor held, AwaitLock(lock, meter, cancelled));
    if (!Exists(blob)) {
      VT_RETURN_IF_ERROR(Download(files, blob, size, meter, cancelled));
      meter.Finish(absl::Now());
    }
    if (!Exists(link)) {
      VT_RETURN_IF_ERROR(files.RemoveAll(link));
      fs::create_symlink(blob.lexically_relative(link.parent_path()), link);
    }
    if (!referenced) VT_RETURN_IF_ERROR(files.WriteFile(reference, commit));
    return link;
  }

  // `size` is negative if unknown.
  absl::Status Download(FileSystem& files, const fs::path& blob, int64_t size, DownloadMeter& meter,
                        const std::function<bool()>& cancelled) const {
    constexpr int kFruitlessTries = 4;
    const fs::path partial = blob.string() + ".incomplete";
    const auto have = [&] { return static_cast<int64_t>(fs::file_size(partial)); };
    const auto go_on = [&](int64_t bytes) {
      meter.Update(bytes, absl::Now());
      return !cancelled();
    };
    absl::Status result;
    int64_t most = 0;
    for (int tries = 0; tries < kFruitlessTries; ++tries) {
      VT_ASSIGN_OR_RETURN(const auto file, files.Open(partial, FileSystem::Mode::kAppend));
      result = have() == size ? file->Sync() : HttpDownload(request_, have(), *file, go_on);
      if (result.ok() && (size < 0 || have() == size)) return files.Publish(partial, blob);
      if (result.ok()) result = absl::OutOfRangeError(request_.url + " came with the wrong size");
      if (absl::IsOutOfRange(result)) {
        VT_RETURN_IF_ERROR(files.RemoveAll(partial));
      } else if (!absl::IsUnavailable(result)) {
        break;
      } else if (have() > most) {
        // A large file may break off many times.
        most = have();
        tries = -1;
      }
    }
    return result;
  }

  std::string repository_, revision_, path_;
  fs::path cache_;
  HttpRequest request_;
};

}  // namespace

fs::path HubCache() { return Setting("HF_HUB_CACHE", Home() + "/hub"); }

bool HubIsOffline() {
  bool offline = false;
  return absl::SimpleAtob(Environment("HF_HUB_OFFLINE"), &offline) && offline;
}

std::optional<fs::path> FindInHubCache(const std::string& source, const std::string& file) {
  const Unconfined own_cache;
  const absl::StatusOr<HubFile> hub_file = HubFile::Parse(source, file);
  if (!hub_file.ok()) return std::nullopt;
  const absl::StatusOr<fs::path> cached = hub_file->CachedOr(absl::NotFoundError(file));
  return cached.ok() ? std::optional(*cached) : std::nullopt;
}

absl::StatusOr<fs::path> FetchFromHub(const std::string& source, const std::string& file,
                                      const std::function<bool()>& cancelled) {
  const Unconfined own_cache;
  VT_ASSIGN_OR_RETURN(const HubFile hub_file, HubFile::Parse(source, file));
  return hub_file.Fetch(cancelled);
}

}  // namespace vtrain::checkpoint
