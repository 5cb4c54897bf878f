#include "server/auth/authenticator.h"

#include <sys/stat.h>

#include <absl/log/log.h>
#include <absl/strings/match.h>

#include "common/status.h"
#include "server/auth/token.h"

namespace vtrain::server {
namespace {

std::string Header(const grpc::ServerContext& context, const char* name) {
  const auto found = context.client_metadata().find(name);
  if (found == context.client_metadata().end()) return "";
  return {found->second.begin(), found->second.end()};
}

}  // namespace

std::string BearerToken(const grpc::ServerContext& context) {
  constexpr std::string_view kScheme = "bearer ";
  const std::string header = Header(context, "authorization");
  return absl::StartsWithIgnoreCase(header, kScheme) ? header.substr(kScheme.size()) : "";
}

absl::StatusOr<Caller> Authenticator::Identify(const grpc::ServerContext& context,
                                               v1::Role needed) {
  if (file_.empty()) return Caller{AsUserName(Header(context, "vtrain-user")), v1::ROLE_ADMIN};
  VT_ASSIGN_OR_RETURN(const Caller caller, OwnerOf(BearerToken(context)));
  if (caller.role >= needed) return caller;
  return absl::PermissionDeniedError(absl::StrCat(
      caller.user, " has the role ", RoleName(caller.role), ", and this needs ", RoleName(needed)));
}

absl::StatusOr<Caller> Authenticator::OwnerOf(const std::string& token) {
  if (token.empty()) return absl::UnauthenticatedError("this server needs a token");
  const std::string hash = HashOf(token);
  struct stat file{};
  stat(file_.c_str(), &file);
  const decltype(version_) version{file.st_ino, file.st_size, file.st_ctim.tv_sec,
                                   file.st_ctim.tv_nsec};
  const std::scoped_lock lock(mutex_);
  if (std::exchange(version_, version) != version || !callers_.ok()) {
    callers_ = ReadTokenFile(file_);
  }
  // The edit that broke the file may have been meant to lock someone out.
  if (!callers_.ok()) {
    LOG_EVERY_N_SEC(ERROR, 10) << callers_.status().message();
    return absl::UnauthenticatedError("the server cannot read its token file; tell its operator");
  }
  const auto found = callers_->find(hash);
  if (found == callers_->end()) {
    return absl::UnauthenticatedError("this server does not know that token");
  }
  return found->second;
}

}  // namespace vtrain::server
