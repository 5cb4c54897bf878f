#pragma once

#include <string>
#include <vector>

namespace vtrain::standalone {

// `vt-worker train`: one rank of a job that has no coordinator. Exits with a code of
// common/worker_exit.h.
[[noreturn]] void Train(const std::string& spec_file, const std::vector<std::string>& overrides);

}  // namespace vtrain::standalone
