// The commands that show or change jobs with one request.
#include <unistd.h>

#include "client/vtctl/commands.h"
#include "client/vtctl/job_text.h"
#include "common/job_state.h"
#include "common/status.h"
#include "common/text.h"

namespace vtrain::vtctl {
namespace {

using client::JobClient;

absl::Status PrintState(const Arguments& arguments, const absl::StatusOr<v1::Job>& job) {
  VT_RETURN_IF_ERROR(job.status());
  return Print(arguments, *job,
               absl::StrCat(Printable(job->id()), " is ", StateName(job->state()), "\n"));
}

}  // namespace

absl::Status Get(const Arguments& arguments, const JobClient& client) {
  VT_ASSIGN_OR_RETURN(const v1::Job job, client.Get(arguments.job));
  return Print(arguments, job, JobDetails(job, Screen::Of(STDOUT_FILENO)));
}

absl::Status List(const Arguments& arguments, const JobClient& client) {
  client::ListOptions options = arguments.list;
  for (const std::string& name : arguments.states) {
    v1::JobState_Parse("JOB_STATE_" + absl::AsciiStrToUpper(name), &options.states.emplace_back());
  }
  if (arguments.mine) {
    VT_ASSIGN_OR_RETURN(const v1::GetClusterResponse cluster, client.GetCluster());
    options.owner = cluster.user();
  }
  VT_ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs, client.List(options));
  v1::ListJobsResponse all;
  all.mutable_jobs()->Add(jobs.begin(), jobs.end());
  return Print(arguments, all, JobsTable(jobs, Screen::Of(STDOUT_FILENO)));
}

absl::Status Cancel(const Arguments& arguments, const JobClient& client) {
  return PrintState(arguments, client.Cancel(arguments.job));
}

absl::Status Pause(const Arguments& arguments, const JobClient& client) {
  return PrintState(arguments, client.Pause(arguments.job));
}

absl::Status Resume(const Arguments& arguments, const JobClient& client) {
  return PrintState(arguments, client.Resume(arguments.job));
}

absl::Status Priority(const Arguments& arguments, const JobClient& client) {
  VT_ASSIGN_OR_RETURN(const v1::Job job, client.SetPriority(arguments.job, arguments.priority));
  return Print(arguments, job,
               absl::StrCat(Printable(job.id()), " has priority ", job.priority(), "\n"));
}

absl::Status Save(const Arguments& arguments, const JobClient& client) {
  VT_RETURN_IF_ERROR(client.Save(arguments.job));
  return Print(arguments, v1::SaveJobResponse(), "It will save after its current step\n");
}

absl::Status Delete(const Arguments& arguments, const JobClient& client) {
  VT_ASSIGN_OR_RETURN(const v1::Job job, client.Delete(arguments.job));
  return Print(arguments, job,
               absl::StrCat(Printable(job.id()), " is deleted; its files stay in ",
                            Printable(job.spec().output()), "\n"));
}

absl::Status Cluster(const Arguments& arguments, const JobClient& client) {
  VT_ASSIGN_OR_RETURN(const v1::GetClusterResponse cluster, client.GetCluster());
  return Print(arguments, cluster, ClusterDetails(cluster, Screen::Of(STDOUT_FILENO)));
}

}  // namespace vtrain::vtctl
