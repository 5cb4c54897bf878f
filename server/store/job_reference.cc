#include "server/store/job_reference.h"

#include <absl/strings/str_join.h>

#include "common/job_state.h"
#include "common/status.h"

namespace vtrain::server {
namespace {

absl::Status Ambiguous(const std::string& reference, const std::vector<std::string>& matches) {
  return Invalid("'", reference, "' could be several jobs, such as ", absl::StrJoin(matches, ", "));
}

// Empty if no job has the name.
absl::StatusOr<std::string> ByName(const JobStore& store, const std::string& name,
                                   const std::string& user) {
  VT_ASSIGN_OR_RETURN(const auto jobs, store.Named(name, user));
  if (jobs.empty()) return "";
  std::vector<std::string> rivals;
  for (const JobStore::Summary& job : jobs) {
    const bool as_close = (job.owner == user) == (jobs[0].owner == user);
    if (as_close && !IsFinal(job.state)) rivals.push_back(job.id);
  }
  if (rivals.size() > 1) return Ambiguous(name, rivals);
  return jobs[0].id;
}

}  // namespace

absl::StatusOr<std::string> ResolveReference(const JobStore& store, const std::string& reference,
                                             const std::string& user) {
  const absl::Status unknown = absl::NotFoundError("there is no job '" + reference + "'");
  if (reference.empty()) return unknown;
  VT_ASSIGN_OR_RETURN(std::vector<std::string> matches, store.IdsStartingWith(reference));
  if (!matches.empty() && matches[0] == reference) return reference;
  VT_ASSIGN_OR_RETURN(std::string named, ByName(store, reference, user));
  if (!named.empty()) return named;
  if (matches.empty()) {
    VT_ASSIGN_OR_RETURN(matches, store.IdsStartingWith("job-" + reference));
  }
  VT_ASSIGN_OR_RETURN(const auto names, store.NamesStartingWith(reference));
  if (matches.size() == 1 && names.empty()) return matches[0];
  if (matches.empty() && names.size() == 1) return ByName(store, names[0], user);
  matches.insert(matches.end(), names.begin(), names.end());
  return matches.empty() ? unknown : Ambiguous(reference, matches);
}

}  // namespace vtrain::server
