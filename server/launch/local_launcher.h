#pragma once

#include <filesystem>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "common/file_descriptor.h"
#include "server/launch/gang_folder.h"
#include "server/launch/launcher.h"
#include "server/launch/machine.h"
#include "vtrain/state/v1/state.pb.h"

namespace vtrain::server {

struct LocalLauncherOptions {
  std::filesystem::path worker;
  std::filesystem::path keeper;
  std::filesystem::path folder;  // Holds a GangFolder for each job that has workers.
  std::string coordinator;       // The address that workers call.
  Machine machine;
  // Gangs run on when the coordinator ends. Otherwise they save and stop.
  bool detached = true;
};

// Runs each gang on this machine, under a vt-keeper.
class LocalLauncher final : public Launcher {
 public:
  // Adopts the gangs that it finds in the folder.
  static absl::StatusOr<std::unique_ptr<LocalLauncher>> Open(LocalLauncherOptions options);

  absl::Status Start(const Gang& gang, const GangSettings& settings) override;
  void Send(const std::string& job_id, Signal signal) override;
  std::vector<Gang> Running() const override;
  std::vector<GangExit> Exits() override;
  void Forget(const std::string& job_id) override;

 private:
  struct LiveGang {
    Gang gang;
    int ranks;
    FileDescriptor lock_probe;
    bool was_gone_at_adoption = false;

    bool Gone() const;
  };

  explicit LocalLauncher(LocalLauncherOptions options) : options_(std::move(options)) {}

  GangFolder FolderOf(const std::string& job_id) const { return {options_.folder / job_id}; }
  state::v1::GangPlan PlanFor(const Gang& gang, const GangSettings& settings) const;
  absl::Status Track(const state::v1::GangPlan& plan);
  absl::Status Launch(const state::v1::GangPlan& plan, const std::string& token);
  GangExit ReadExit(const LiveGang& live) const;

  LocalLauncherOptions options_;
  std::map<std::string, LiveGang> gangs_;
  std::list<Subprocess> keepers_;  // Those that this process started and has not reaped.
};

}  // namespace vtrain::server
