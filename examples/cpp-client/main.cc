// Submits a job spec, prints the job's losses, and downloads the model into the current folder.
// It finds its server as vtctl does: by VT_SERVER, or the current context.
#include <iostream>

#include <vtrain/client/config.h>
#include <vtrain/client/download.h>
#include <vtrain/client/job_client.h>
#include <vtrain/common/spec_loader.h>

namespace {

absl::Status SubmitAndFollow(const char* spec_file) {
  const auto connection = vtrain::client::ResolveConnection();
  if (!connection.ok()) return connection.status();
  const auto client = vtrain::client::JobClient::Connect(*connection);
  if (!client.ok()) return client.status();
  const auto loaded = vtrain::spec::Load(spec_file);
  if (!loaded.ok()) return loaded.status();

  const auto queued = client->Submit(loaded->spec);
  if (!queued.ok()) return loaded->Locate(queued.status());
  const auto ended = client->Watch(queued->id(), [](const vtrain::v1::Event& event) {
    if (event.has_step()) std::cout << event.step().step() << " " << event.step().loss() << "\n";
  });
  if (!ended.ok()) return ended.status();
  if (ended->state() != vtrain::v1::JOB_STATE_SUCCEEDED) {
    return absl::AbortedError("the job did not succeed: " + ended->message());
  }
  return vtrain::client::Download(*client, ended->id(), "final", ".").status();
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 2 ? SubmitAndFollow(argv[1]) : absl::InvalidArgumentError("give one job spec");
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
