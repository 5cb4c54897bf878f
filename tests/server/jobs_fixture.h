// A job table and its supervisor, over gangs that exit when and how a test says.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "common/spec_rules.h"
#include "server/jobs/life_cycle.h"
#include "server/jobs/supervisor.h"
#include "tests/support/must.h"
#include "tests/support/temporary_folder.h"

namespace vtrain::server {

struct ScriptedLauncher final : Launcher {
  absl::Status Start(const Gang& gang, const GangSettings& /*settings*/) override {
    if (start_result.ok()) gangs.push_back(gang);
    return start_result;
  }
  void Send(const std::string& job_id, Signal signal) override { last_signal[job_id] = signal; }
  std::vector<Gang> Running() const override { return gangs; }
  std::vector<GangExit> Exits() override { return exits; }
  void Forget(const std::string& job_id) override {
    std::erase_if(gangs, [&](const Gang& gang) { return gang.job_id == job_id; });
    std::erase_if(exits, [&](const GangExit& exit) { return exit.job_id == job_id; });
    last_signal.erase(job_id);
  }

  absl::Status start_result;
  std::vector<Gang> gangs;
  std::map<std::string, Signal> last_signal;
  std::vector<GangExit> exits;
};

inline v1::JobSpec SpecFor(const std::string& output, int workers = 2) {
  v1::JobSpec spec;
  spec.set_output("/runs/" + output);
  spec.mutable_resources()->set_workers(workers);
  spec.mutable_data()->add_train()->set_path("/clips");
  v1::Clip& clip = *spec.mutable_data()->mutable_clip();
  clip.set_frames(1);
  clip.set_height(8);
  clip.set_width(8);
  spec.mutable_autoencoder()->mutable_model()->set_architecture("wan");
  spec.mutable_train()->set_steps(1000);
  return test::Must(spec::Resolve(spec));
}

inline v1::Event StepEvent(int step, double loss = 0) {
  v1::Event event;
  event.set_sequence(step);
  event.mutable_step()->set_step(step);
  event.mutable_step()->set_loss(loss);
  return event;
}

class JobsTest : public testing::Test {
 protected:
  static constexpr int kMaxQueued = 20;

  JobsTest() { Restart(); }

  // The gangs run on.
  void Restart() {
    jobs_.reset();
    jobs_ = test::Must(
        JobTable::Open(test::Must(JobStore::Open(folder_.path(), /*durable=*/false)), kMaxQueued));
    supervisor_ =
        std::make_unique<Supervisor>(*jobs_, launcher_, bulletin_, SupervisorOptions{.slots = 2});
    Tick();
  }

  void Tick(int seconds = 1) {
    for (int i = 0; i < seconds; ++i) ASSERT_OK(supervisor_->Reconcile(now_ += absl::Seconds(1)));
  }

  std::string Add(const v1::JobSpec& spec, const std::string& owner = "ann") {
    return test::Must(jobs_->Add({spec, owner})).id();
  }

  std::string Submit(const std::string& output, int workers = 2) {
    std::string id = Add(SpecFor(output, workers));
    Tick();
    return id;
  }

  absl::Status Do(const std::string& id, const JobTable::Change& change) {
    return jobs_->Update(id, change).status();
  }

  void Report(const std::string& id, const std::vector<v1::Event>& events) {
    ASSERT_OK(Do(id, [&](JobEdit& edit) {
      AppendNew(edit, 0, events);
      return absl::OkStatus();
    }));
  }

  // Rank 1 exits first.
  void Exit(const std::string& id, ExitStatus first, ExitStatus second = {.code = 1},
            const std::string& last_words = "") {
    launcher_.exits.push_back({id, Job(id).attempt(), {{1, first, last_words}, {0, second}}});
    Tick();
  }

  v1::Job Job(const std::string& id) {
    v1::Job job = test::Must(jobs_->Get(id))->job;
    bulletin_.AddWaitingReason(job);
    return job;
  }

  test::TemporaryFolder folder_;
  std::unique_ptr<JobTable> jobs_;
  ScriptedLauncher launcher_;
  Bulletin bulletin_;
  std::unique_ptr<Supervisor> supervisor_;
  absl::Time now_ = absl::FromUnixSeconds(1'000'000);
};

}  // namespace vtrain::server
