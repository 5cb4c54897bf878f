#include "worker/standalone/launch.h"

#include <map>
#include <set>

#include <google/protobuf/text_format.h>

#include "tests/support/must.h"

namespace vtrain::standalone {
namespace {

using test::FailsWith;
using test::Must;
using Values = std::map<std::string, std::string>;

absl::StatusOr<Launch> Read(Values values, const Values& defaults = {}) {
  values.insert(defaults.begin(), defaults.end());
  return ReadLaunch([&](const char* name) { return values[name]; });
}

Values Torchrun() {
  return {{"RANK", "11"},           {"WORLD_SIZE", "16"},
          {"LOCAL_RANK", "3"},      {"LOCAL_WORLD_SIZE", "8"},
          {"MASTER_ADDR", "first"}, {"MASTER_PORT", "29500"}};
}

Values Slurm() {
  return {{"SLURM_JOB_ID", "4711"},
          {"SLURM_STEP_ID", "0"},
          {"SLURM_STEP_NUM_TASKS", "28"},
          {"SLURM_STEP_NODELIST", "a[01-03,7]"},
          {"SLURM_STEP_TASKS_PER_NODE", "8(x3),4"},
          {"SLURM_PROCID", "25"},
          {"SLURM_NODEID", "3"},
          {"SLURM_LOCALID", "1"}};
}

TEST(Launch, ABatchScriptsOwnProcessIsAlone) {
  const Launch launch = Must(Read({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "8"}}));
  EXPECT_EQ(launch.workers, 1);
  EXPECT_EQ(launch.store_host, "127.0.0.1");
  EXPECT_EQ(launch.store_port, 0);
}

TEST(Launch, SlurmNamesTheRankAndTheFirstNode) {
  const Launch launch = Must(Read({{"SLURM_CPUS_PER_TASK", "12"}}, Slurm()));
  EXPECT_EQ(launch.rank, 25);
  EXPECT_EQ(launch.workers, 28);
  EXPECT_EQ(launch.local_rank, 1);
  EXPECT_EQ(launch.machine_workers, 4);
  EXPECT_EQ(launch.threads, 12);
  EXPECT_EQ(launch.store_host, "a01");
  EXPECT_EQ(Must(Read({{"SLURM_NODEID", "2"}}, Slurm())).machine_workers, 8);
}

TEST(Launch, TheUsersVariablesOutrankSlurms) {
  const Launch launch = Must(Read({{"MASTER_ADDR", "a01-ib"},
                                   {"MASTER_PORT", "1234"},
                                   {"SLURM_CPUS_PER_TASK", "12"},
                                   {"OMP_NUM_THREADS", "3,1"}},
                                  Slurm()));
  EXPECT_EQ(launch.store_host, "a01-ib");
  EXPECT_EQ(launch.store_port, 1234);
  EXPECT_EQ(launch.threads, 3);
}

TEST(Launch, NeighbouringJobsAndStepsGetDifferentPorts) {
  std::set<int> ports;
  for (int job = 67'000'000; job < 67'000'500; ++job) {
    for (const char* step : {"0", "1", "2"}) {
      const Values ids{{"SLURM_JOB_ID", std::to_string(job)}, {"SLURM_STEP_ID", step}};
      ports.insert(Must(Read(ids, Slurm())).store_port);
    }
  }
  EXPECT_EQ(ports.size(), 1500);
  EXPECT_GE(*ports.begin(), 20000);
  EXPECT_LT(*ports.rbegin(), 30000);
}

TEST(Launch, OneMachineMeetsOnLoopbackUnlessTorchrunServesTheStore) {
  Values one{{"RANK", "3"}, {"WORLD_SIZE", "8"}};
  EXPECT_EQ(Must(Read(one, Torchrun())).store_host, "127.0.0.1");
  one["TORCHELASTIC_USE_AGENT_STORE"] = "True";
  EXPECT_EQ(Must(Read(one, Torchrun())).store_host, "first");
}

TEST(Launch, TorchrunUnderSrunCounts) { EXPECT_EQ(Must(Read(Torchrun(), Slurm())).rank, 11); }

TEST(Launch, AWrongVariableIsNamed) {
  EXPECT_TRUE(FailsWith(Read({{"RANK", "0"}}), "WORLD_SIZE is not set"));
  EXPECT_TRUE(FailsWith(Read({{"RANK", "16"}}, Torchrun()), "RANK is '16', not a number from 0"));
  EXPECT_TRUE(FailsWith(Read({{"MASTER_PORT", "http"}}, Torchrun()), "MASTER_PORT is 'http'"));
  EXPECT_TRUE(FailsWith(Read({{"SLURM_NODEID", "4"}}, Slurm()), "SLURM_STEP_TASKS_PER_NODE"));
  EXPECT_TRUE(FailsWith(Read({{"SLURM_LOCALID", "4"}}, Slurm()), "SLURM_LOCALID"));
}

TEST(Launch, ReadsSlurmsListsOfNodes) {
  for (const auto& [list, first] : Values{{"solo", "solo"},
                                          {"b,a", "b"},
                                          {"login,gpu[1-2]", "login"},
                                          {"gpu-[08-11,20],login", "gpu-08"},
                                          {"a[7,9]", "a7"},
                                          {"r[2-3]n[05,09].ib,x[1]", "r2n05.ib"}}) {
    EXPECT_EQ(Must(FirstNode(list)), first);
  }
  for (const char* list : {"", ",a", "a[1-2", "a[]", "a[x]", "a["}) {
    EXPECT_TRUE(FailsWith(FirstNode(list), "is not a list of nodes")) << list;
  }
}

TEST(Launch, ATaskSeesAllGpusOrOnlyItsOwn) {
  const Launch launch = Must(Read(Torchrun()));
  EXPECT_EQ(Must(ChooseGpu(launch, 8)), 3);
  EXPECT_EQ(Must(ChooseGpu(launch, 1)), 0);
  EXPECT_TRUE(FailsWith(ChooseGpu(launch, 4), "8 workers on a machine where they see 4 GPUs"));
}

TEST(Launch, NoTwoWorkersShareAGpu) {
  EXPECT_TRUE(RefuseSharedGpus({"aa of first", "bb of first", "aa of second"}).ok());
  EXPECT_TRUE(RefuseSharedGpus({"", "aa of first", ""}).ok());
  const absl::Status shared = RefuseSharedGpus({"", "aa of first", "bb of first", "aa of first"});
  EXPECT_TRUE(FailsWith(shared, "workers 1 and 3 both have GPU aa of first"));
  EXPECT_TRUE(absl::IsInvalidArgument(shared));  // Exit code 2, which no script retries.
}

absl::StatusOr<v1::JobSpec> Fit(const std::string& resources, const std::string& train,
                                const std::string& rest = "") {
  v1::JobSpec spec;
  CHECK(google::protobuf::TextFormat::ParseFromString(
      "output: '/run' autoencoder {model {architecture: 'wan'}} "
      "data {train {path: '/clips'} clip {frames: 5 height: 16 width: 16}} resources {" +
          resources + "} train {steps: 1 " + train + "} " + rest,
      &spec));
  return FitToLaunch(spec, {.launcher = "srun", .workers = 4});
}

TEST(Launch, TheSpecMustAgreeOnTheWorkers) {
  EXPECT_EQ(Must(Fit("", "")).train().micro_batches(), 4);
  EXPECT_EQ(Must(Fit("workers: 8 min_workers: 2", "")).train().micro_batches(), 8);
  EXPECT_TRUE(FailsWith(Fit("workers: 2", ""), "resources.workers: the job takes 2, but srun"));
  EXPECT_TRUE(FailsWith(Fit("workers: 6 min_workers: 3", ""), "takes 6 or 3, but srun started 4"));
  EXPECT_TRUE(FailsWith(Fit("", "micro_batches: 6"), "train.micro_batches: 6 cannot be divided"));
}

TEST(Launch, OnlyACoordinatorHonoursSomeKeys) {
  EXPECT_TRUE(FailsWith(Fit("", "", "priority: 1"), "priority: has no effect"));
  EXPECT_TRUE(FailsWith(Fit("", "", "recovery {max_restarts: 9}"), "recovery.max_restarts: has"));
  ASSERT_OK(FitToLaunch(Must(Fit("", "")), {.launcher = "srun", .workers = 4}).status());
}

}  // namespace
}  // namespace vtrain::standalone
