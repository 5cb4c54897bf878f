#include "worker/standalone/launch.h"

#include <algorithm>
#include <limits>
#include <map>
#include <vector>

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "common/spec_combinations.h"
#include "common/spec_rules.h"
#include "common/status.h"
#include "common/text.h"

namespace vtrain::standalone {
namespace {

constexpr int kMaxWorkers = 65536;
constexpr int kMaxPort = 65535;

// Reads variables, and remembers the first that is wrong.
class Reader {
 public:
  explicit Reader(const Variables& variables) : variables_(variables) {}

  bool Has(const char* name) const { return !variables_(name).empty(); }

  std::string Text(const char* name) {
    if (!Has(name)) status_.Update(Invalid(name, " is not set"));
    return variables_(name);
  }

  template <typename Integer>
  Integer Number(const char* name, Integer least, Integer most) {
    const std::string text = Text(name);
    Integer value = 0;
    if (absl::SimpleAtoi(text, &value) && value >= least && value <= most) return value;
    status_.Update(Invalid(name, " is '", text, "', not a number from ", least, " to ", most));
    return least;
  }

  const absl::Status& status() const { return status_; }

 private:
  const Variables& variables_;
  absl::Status status_;
};

// `counts` is such as "8(x3),4".
absl::StatusOr<int> TasksOnNode(std::string_view counts, int node) {
  for (const std::string_view run : absl::StrSplit(counts, ',')) {
    const std::pair<std::string_view, std::string_view> halves = absl::StrSplit(run, "(x");
    int tasks = 0, nodes = 1;
    if (!absl::SimpleAtoi(halves.first, &tasks) || tasks < 1) break;
    if (!halves.second.empty() && !absl::SimpleAtoi(absl::StripSuffix(halves.second, ")"), &nodes))
      break;
    if (nodes < 1) break;
    if (node < nodes) return tasks;
    node -= nodes;
  }
  return Invalid("SLURM_STEP_TASKS_PER_NODE is '", counts, "', which has no count for this node");
}

// Below the ports that the kernel hands out. Consecutive jobs, and steps, get different ones.
int PortOf(int64_t job, int64_t step) {
  constexpr int64_t kFirst = 20000, kCount = 9973, kStepsApart = 17;
  return static_cast<int>(kFirst + (job * kStepsApart + step) % kCount);
}

Launch ReadTorchrun(Reader& read, const Variables& variables) {
  Launch launch{.launcher = "torchrun"};
  launch.workers = read.Number("WORLD_SIZE", 1, kMaxWorkers);
  launch.rank = read.Number("RANK", 0, launch.workers - 1);
  launch.machine_workers = read.Number("LOCAL_WORLD_SIZE", 1, launch.workers);
  launch.local_rank = read.Number("LOCAL_RANK", 0, launch.machine_workers - 1);
  launch.store_host = read.Text("MASTER_ADDR");
  launch.store_port = read.Number("MASTER_PORT", 1, kMaxPort);
  launch.launcher_serves_store = variables("TORCHELASTIC_USE_AGENT_STORE") == "True";
  launch.run_id = variables("TORCHELASTIC_RUN_ID");
  return launch;
}

absl::StatusOr<Launch> ReadSlurm(Reader& read) {
  constexpr int64_t kMaxId = std::numeric_limits<uint32_t>::max();
  Launch launch{.launcher = "srun"};
  launch.workers = read.Number("SLURM_STEP_NUM_TASKS", 1, kMaxWorkers);
  launch.rank = read.Number("SLURM_PROCID", 0, launch.workers - 1);
  const int node = read.Number("SLURM_NODEID", 0, kMaxWorkers);
  const std::string counts = read.Text("SLURM_STEP_TASKS_PER_NODE");
  const std::string nodes = read.Text("SLURM_STEP_NODELIST");
  const auto job = read.Number<int64_t>("SLURM_JOB_ID", 0, kMaxId);
  const auto step = read.Number<int64_t>("SLURM_STEP_ID", 0, kMaxId);
  VT_RETURN_IF_ERROR(read.status());
  VT_ASSIGN_OR_RETURN(launch.machine_workers, TasksOnNode(counts, node));
  launch.local_rank = read.Number("SLURM_LOCALID", 0, launch.machine_workers - 1);
  if (read.Has("SLURM_CPUS_PER_TASK")) {
    launch.threads = read.Number("SLURM_CPUS_PER_TASK", 1, kMaxWorkers);
  }
  VT_ASSIGN_OR_RETURN(launch.store_host, About("SLURM_STEP_NODELIST", FirstNode(nodes)));
  if (read.Has("MASTER_ADDR")) launch.store_host = read.Text("MASTER_ADDR");
  launch.store_port =
      read.Has("MASTER_PORT") ? read.Number("MASTER_PORT", 1, kMaxPort) : PortOf(job, step);
  launch.run_id = absl::StrCat(job, ".", step);
  return launch;
}

absl::Status CheckWorkerCount(const v1::JobSpec& spec, const Launch& launch) {
  const std::vector<int> counts = spec::WorkerCounts(spec);
  if (std::ranges::count(counts, launch.workers) > 0) return absl::OkStatus();
  const std::string wanted =
      absl::StrCat("resources.workers: the job takes ", absl::StrJoin(counts, " or "), ", but ");
  if (launch.launcher.empty()) {
    return Invalid(wanted, "this process is alone; start it with srun or torchrun, or use ",
                   "`vtctl run`");
  }
  return Invalid(wanted, launch.launcher, " started ", launch.workers,
                 "; make them agree, or leave the key out");
}

absl::Status RefuseCoordinatorKeys(const v1::JobSpec& spec) {
  // A run folder's spec.yaml spells out every default, so those must pass.
  v1::JobSpec plain = spec;
  plain.clear_priority();
  plain.clear_recovery();
  VT_ASSIGN_OR_RETURN(plain, spec::Resolve(plain));
  if (spec.priority() != plain.priority()) {
    return Invalid("priority: has no effect without a coordinator; leave it out");
  }
  if (spec.recovery().max_restarts() != plain.recovery().max_restarts()) {
    return Invalid("recovery.max_restarts: has no effect without a coordinator; use torchrun's ",
                   "--max-restarts, or train.sbatch's VT_MAX_RESTARTS");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Launch> ReadLaunch(const Variables& variables) {
  Reader read(variables);
  Launch launch;
  if (read.Has("RANK")) {
    launch = ReadTorchrun(read, variables);
  } else if (read.Has("SLURM_STEP_NUM_TASKS")) {
    // A batch script has SLURM_PROCID and SLURM_NTASKS too, but is no task of a step.
    VT_ASSIGN_OR_RETURN(launch, ReadSlurm(read));
  }
  VT_RETURN_IF_ERROR(read.status());
  // OpenMP also takes a list, whose first number is the one that counts here.
  const std::string threads = variables("OMP_NUM_THREADS");
  if (int count = 0; absl::SimpleAtoi(threads.substr(0, threads.find(',')), &count) && count > 0) {
    launch.threads = count;
  }
  if (launch.on_one_machine() && !launch.launcher_serves_store) {
    launch.store_host = worker::kLoopback;
    if (launch.workers == 1) launch.store_port = 0;
  }
  return launch;
}

absl::StatusOr<std::string> FirstNode(std::string_view node_list) {
  std::string name;
  std::string_view rest = node_list;
  while (true) {
    const size_t stop = rest.find_first_of("[,");
    name += rest.substr(0, stop);
    if (stop == std::string_view::npos || rest[stop] == ',') break;
    const size_t digits_end = rest.find_first_not_of("0123456789", stop + 1);
    const size_t close = rest.find(']', stop);
    if (close == std::string_view::npos || digits_end == stop + 1) {
      return Invalid("'", node_list, "' is not a list of nodes");
    }
    name += rest.substr(stop + 1, digits_end - stop - 1);
    rest.remove_prefix(close + 1);
  }
  if (name.empty()) return Invalid("'", node_list, "' is not a list of nodes");
  return name;
}

absl::StatusOr<int> ChooseGpu(const Launch& launch, int visible_gpus) {
  if (visible_gpus >= launch.machine_workers) return launch.local_rank;
  // The launcher may show each task only its own. If not, RefuseSharedGpus() finds out.
  if (visible_gpus == 1) return 0;
  return Invalid(launch.launcher, " started ", launch.machine_workers, " workers on a machine ",
                 "where they see ", Counted(visible_gpus, "GPU"), "; start one for each GPU");
}

absl::Status RefuseSharedGpus(const std::vector<std::string>& gpus) {
  std::map<std::string_view, size_t> holders;
  for (size_t rank = 0; rank < gpus.size(); ++rank) {
    if (gpus[rank].empty()) continue;
    if (const auto [holder, is_new] = holders.emplace(gpus[rank], rank); !is_new) {
      return Invalid("workers ", holder->second, " and ", rank, " both have GPU ", gpus[rank],
                     "; start one worker for each GPU");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::JobSpec> FitToLaunch(v1::JobSpec spec, const Launch& launch) {
  if (!spec.resources().has_workers()) {
    if (const int count = spec.train().micro_batches(); count > 0 && count % launch.workers != 0) {
      return Invalid("train.micro_batches: ", count, " cannot be divided among the ",
                     launch.workers, " workers that ", launch.launcher, " started");
    }
    spec.mutable_resources()->set_workers(launch.workers);
  }
  VT_ASSIGN_OR_RETURN(spec, spec::Resolve(spec));
  VT_RETURN_IF_ERROR(CheckWorkerCount(spec, launch));
  VT_RETURN_IF_ERROR(RefuseCoordinatorKeys(spec));
  return spec;
}

}  // namespace vtrain::standalone
