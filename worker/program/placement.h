#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "worker/nn/block.h"
#include "worker/nn/buffer.h"
#include "worker/program/program.h"

namespace vtrain::program {

// Where a program's tensors live: in the modules and buffers of parts, which whoever trains or runs
// the program fills. Submodules that match a pattern become blocks there.
class Placement {
 public:
  struct Options {
    std::vector<std::string> blocks;  // Patterns.
    int parts = 1;
    std::function<int(const Stored&)> part_of = [](const Stored&) { return 0; };
    // Otherwise buffers keep the file's values.
    bool trained = false;
  };

  // One of the two pointers is set.
  struct Home {
    int part = 0;
    const nn::Parameter* parameter = nullptr;
    nn::Buffer* buffer = nullptr;
    // The block that holds the parameter, which has a value only while that runs.
    const nn::Block* block = nullptr;
  };

  // The programs, which must outlive it, are exports of one module, and use the first's tensors.
  Placement(const std::vector<const Program*>& programs, const Options& options);

  nn::Module& module(int part) { return modules_[part]; }
  nn::Buffers& buffers(int part) { return buffers_[part]; }

  // Null for a tensor that keeps the file's value.
  const Home* Find(const Stored& stored) const;
  // For each of the program's operations, the call of a block in which it runs, or null.
  const std::vector<const ModuleCall*>& CallsOf(const Program& program) const {
    return calls_.at(&program);
  }
  const nn::Block& BlockOf(const ModuleCall& call) const { return *blocks_.at(call.path); }

 private:
  std::map<std::string, std::string> FindOwners(const std::vector<const Program*>& programs) const;
  nn::Block& AddBlock(const std::string& path, int part);

  std::deque<nn::Module> modules_;
  std::deque<nn::Buffers> buffers_;
  std::map<const Program*, std::vector<const ModuleCall*>> calls_;
  std::map<std::string, nn::Block*> blocks_;
  std::map<std::string, int> part_of_block_;
  std::map<std::string, Home> homes_;  // By each name.
};

bool IsSameCall(const ModuleCall* a, const ModuleCall* b);

}  // namespace vtrain::program
