// The parts of the service benchmark that Python is too slow for.
//   service_bench fill STATE SPEC COUNT   stores COUNT finished jobs
//   service_bench watch ADDRESS SECONDS   watches each running job from several connections
#include <algorithm>
#include <iostream>
#include <mutex>
#include <thread>

#include <absl/log/check.h>
#include <absl/log/initialize.h>
#include <absl/strings/str_format.h>
#include <absl/time/clock.h>

#include "common/spec_loader.h"
#include "common/spec_rules.h"
#include "server/jobs/job_edit.h"
#include "vtrain/v1/job_service.grpc.pb.h"

namespace vtrain::server {
namespace {

constexpr int kWatchers = 200;

// Each has the record of a real job, and six events.
void Fill(const std::string& folder, const std::string& spec_file, int count) {
  const auto store = JobStore::Open(folder, /*durable=*/false).value();
  const v1::JobSpec spec = spec::Resolve(spec::Load(spec_file).value().spec).value();
  for (int number = 0; number < count; ++number) {
    JobEdit edit({});
    v1::Job& job = edit.mutable_job();
    job.set_id(absl::StrFormat("job-%08x", number * 2654435761U));
    job.set_owner(absl::StrCat("user", number % 20));
    *job.mutable_spec() = spec;
    job.mutable_spec()->set_name(absl::StrCat("experiment-", number));
    CHECK_OK(edit.Enter(v1::JOB_STATE_QUEUED));
    CHECK_OK(edit.Enter(v1::JOB_STATE_RUNNING));
    v1::Event event;
    for (int i = 0; i < 10; ++i) {
      (*event.mutable_step()->mutable_metrics())[absl::StrCat("some_metric_", i)] = i;
    }
    for (int step = 0; step < 3; ++step) edit.Append(event);
    CHECK_OK(edit.Enter(v1::JOB_STATE_SUCCEEDED));
    CHECK_OK(store->Add(edit.Take(), ""));
  }
}

std::unique_ptr<v1::JobService::Stub> OwnConnection(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // The watchers share the server's cores, so they should take little of them.
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  return v1::JobService::NewStub(
      grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments));
}

// The seconds from a worker's making each event of the window to its arrival here.
std::vector<double> Delays(const std::string& address, const std::string& id, absl::Time begin,
                           absl::Time end) {
  const auto stub = OwnConnection(address);
  grpc::ClientContext getting, watching;
  v1::GetJobRequest get;
  get.set_id(id);
  v1::GetJobResponse now;
  CHECK(stub->GetJob(&getting, get, &now).ok());
  v1::WatchJobRequest request;
  request.set_id(id);
  request.set_after_cursor(now.job().last_step().step());
  const auto stream = stub->WatchJob(&watching, request);
  std::vector<double> delays;
  int64_t cursor = request.after_cursor();
  for (v1::WatchJobResponse response;;) {
    CHECK(stream->Read(&response));
    const v1::Event& event = response.event();
    CHECK_EQ(event.cursor(), ++cursor);
    const absl::Time made =
        absl::FromUnixSeconds(event.time().seconds()) + absl::Nanoseconds(event.time().nanos());
    if (made >= end) break;
    if (made >= begin) delays.push_back(absl::ToDoubleSeconds(absl::Now() - made));
  }
  watching.TryCancel();
  return delays;
}

double SecondsToList(v1::JobService::Stub& stub, const v1::ListJobsRequest& request,
                     v1::ListJobsResponse& response) {
  grpc::ClientContext context;
  const absl::Time start = absl::Now();
  CHECK(stub.ListJobs(&context, request, &response).ok());
  return absl::ToDoubleSeconds(absl::Now() - start);
}

void PrintPercentiles(const char* name, std::vector<double> values) {
  std::ranges::sort(values);
  std::cout << name << " " << values[values.size() / 2] << " " << values[values.size() * 99 / 100]
            << "\n";
}

void Watch(const std::string& address, int seconds) {
  const auto stub = OwnConnection(address);
  v1::ListJobsRequest newest, running, oldest;
  running.add_states(v1::JOB_STATE_RUNNING);
  oldest.set_name("experiment-?");  // It has to look at every job.
  v1::ListJobsResponse jobs, ignored;
  SecondsToList(*stub, running, jobs);
  const absl::Time begin = absl::Now() + absl::Seconds(4), end = begin + absl::Seconds(seconds);
  std::vector<std::vector<double>> delays(kWatchers);
  std::vector<std::jthread> watchers;
  watchers.reserve(kWatchers);
  for (int i = 0; i < kWatchers; ++i) {
    watchers.emplace_back(
        [&, i] { delays[i] = Delays(address, jobs.jobs(i % jobs.jobs_size()).id(), begin, end); });
  }
  std::vector<double> lists, searches, all_delays;
  for (absl::SleepFor(begin - absl::Now()); absl::Now() < end;
       absl::SleepFor(absl::Milliseconds(200))) {
    lists.push_back(SecondsToList(*stub, newest, ignored));
    searches.push_back(SecondsToList(*stub, oldest, ignored));
  }
  watchers.clear();
  size_t events = 0;
  for (int i = 0; i < kWatchers; ++i) {
    if (i < jobs.jobs_size()) events += delays[i].size();
    all_delays.insert(all_delays.end(), delays[i].begin(), delays[i].end());
  }
  std::cout << "rate " << events / seconds << " " << all_delays.size() / seconds << "\n";
  PrintPercentiles("delivery", all_delays);
  PrintPercentiles("list", lists);
  PrintPercentiles("search", searches);
}

}  // namespace
}  // namespace vtrain::server

int main(int /*argc*/, char** argv) {
  absl::InitializeLog();
  if (argv[1] == std::string_view("fill")) {
    vtrain::server::Fill(argv[2], argv[3], std::stoi(argv[4]));
  } else {
    vtrain::server::Watch(argv[2], std::stoi(argv[3]));
  }
}
