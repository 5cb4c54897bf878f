#pragma once

#include <filesystem>
#include <string>

namespace vtrain::server {

// What a gang's keeper and any later coordinator share.
struct GangFolder {
  std::filesystem::path root;

  // A GangPlan.
  std::filesystem::path plan() const { return root / "plan"; }
  // Every process of the gang has it open, and locked, as standard input. It is free only when
  // all are gone, however they ended.
  std::filesystem::path lock() const { return root / "lock"; }
  // The keeper's process id and a newline. All ranks are in its process group.
  std::filesystem::path group() const { return root / "group"; }
  // An ExitRecord.
  std::filesystem::path exits() const { return root / "exits"; }
  std::filesystem::path keeper_output() const { return root / "output"; }
  std::filesystem::path output(int rank) const { return root / ("output-" + std::to_string(rank)); }
  std::filesystem::path journal(int rank) const {
    return root / ("journal-" + std::to_string(rank));
  }
};

}  // namespace vtrain::server
