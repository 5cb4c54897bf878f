#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/file_descriptor.h"
#include "server/launch/launcher.h"
#include "server/launch/machine.h"

namespace vtrain::server {

// Runs workers as child processes. If the coordinator dies, they save and stop.
class LocalLauncher final : public Launcher {
 public:
  LocalLauncher(std::filesystem::path worker, std::string coordinator_address, Machine machine)
      : worker_(std::move(worker)), address_(std::move(coordinator_address)), machine_(machine) {}

  absl::Status Start(const Gang& gang) override;
  void Send(const std::string& job_id, Signal signal) override;
  std::vector<Gang> Running() const override;
  std::vector<GangExit> TakeExits() override;

 private:
  struct Child {
    Subprocess process;
    FileDescriptor output;
    bool reaped = false;
  };
  struct LiveGang {
    Gang gang;
    std::vector<Child> children;
    GangExit exit;
    std::optional<std::chrono::steady_clock::time_point> kill_time;
  };

  Command CommandFor(const Gang& gang, int rank) const;
  static void Reap(LiveGang& live);

  std::filesystem::path worker_;
  std::string address_;
  Machine machine_;
  std::map<std::string, LiveGang> gangs_;
};

}  // namespace vtrain::server
