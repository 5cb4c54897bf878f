#include "server/launch/kubernetes/manifests.h"

#include <gmock/gmock.h>

#include "tests/support/must.h"

namespace vtrain::server::kubernetes {
namespace {

using test::FailsWith;

Json Template(const std::string& pointer = "/kind", const Json& value = "Job") {
  Json job = Json::parse(R"({"spec": {"template": {"spec": {"containers": [
      {"name": "sidecar"},
      {"name": "worker", "image": "x", "resources": {
          "requests": {"cpu": "2500m", "memory": "1.5Gi"}, "limits": {"rdma/hca": 1}}}]}}}})");
  job[Json::json_pointer(pointer)] = value;
  return job;
}

constexpr const char* kWorker = "/spec/template/spec/containers/1";

TEST(ManifestsTest, PodsAreEqualAndAskForWhatTheirWorkersNeed) {
  const Gang gang{"job-1", 2, {0, 1, 2, 3, 4, 9}};
  const Json job = JobManifest(
      {.job_template = Template(), .pod_workers = 4, .gpu_resource = "x/gpu"}, gang, {});
  EXPECT_EQ(At(job, "/spec/completions"), 2);
  EXPECT_EQ(At(job, kWorker)["resources"], Json::parse(R"({
      "requests": {"cpu": "7500m", "memory": "4.5Gi"}, "limits": {"rdma/hca": 1, "x/gpu": "3"}})"));
  EXPECT_THAT(At(job, kWorker)["args"].get<std::vector<std::string>>(),
              testing::IsSupersetOf({"--pod-workers=3", "--workers=6", "--threads=2", "--gpus"}));
  EXPECT_EQ(At(job, "/spec/template/spec/containers/0"), Json({{"name", "sidecar"}}));
  EXPECT_EQ(GangOf(job).value().slots, gang.slots);
  EXPECT_EQ(JobNameOfPod(At(job, "/spec/template")), "job-1-2");
}

TEST(ManifestsTest, ATemplateMayNotSetWhatWouldBeOverwritten) {
  const auto check = [](const std::string& pointer, const Json& value) {
    return CheckTemplate(Template(pointer, value), "x/gpu");
  };
  const std::string worker = kWorker;
  ASSERT_OK(check("/spec/suspend", true));
  EXPECT_TRUE(FailsWith(check("/spec/backoffLimit", 6), "backoffLimit"));
  EXPECT_TRUE(FailsWith(check(worker + "/args/0", "x"), "args is set by"));
  EXPECT_TRUE(FailsWith(check(worker + "/env/0/name", "VT_WORKER_TOKEN"), "VT_WORKER_TOKEN"));
  EXPECT_TRUE(FailsWith(check(worker + "/resources/limits/x~1gpu", 8), "one for each worker"));
  EXPECT_TRUE(FailsWith(check(worker + "/resources/limits/cpu", "many"), "not a quantity"));
  EXPECT_TRUE(FailsWith(check(worker + "/env", 3), "not shaped like a Job"));
  EXPECT_TRUE(FailsWith(check(worker + "/name", "other"), "a container named worker"));
}

}  // namespace
}  // namespace vtrain::server::kubernetes
