#include "server/launch/kubernetes/manifests.h"

#include <algorithm>
#include <vector>

#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "common/local_socket.h"
#include "common/status.h"
#include "common/text.h"
#include "common/worker_environment.h"

namespace vtrain::server::kubernetes {
namespace {

constexpr const char* kTerminationLog = "/dev/termination-log";
constexpr const char* kContainers = "/spec/template/spec/containers";

// Such as 500m or 1.5Gi.
struct Quantity {
  double number = 0;
  std::string unit;

  static std::optional<Quantity> Of(const Json& value) {
    const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
    const size_t end = std::min(text.size(), text.find_first_not_of("0123456789."));
    Quantity quantity{.unit = text.substr(end)};
    if (!absl::SimpleAtod(text.substr(0, end), &quantity.number)) return std::nullopt;
    return quantity;
  }
  std::string Times(int count) const { return absl::StrFormat("%.15g%s", number * count, unit); }
};

std::vector<std::string> ResourcesOfOneWorker() {
  return {"/resources/requests/cpu", "/resources/requests/memory", "/resources/limits/cpu",
          "/resources/limits/memory"};
}

// Its place in the list, or -1.
int FindNamed(const Json& list, const std::string& name) {
  for (int i = 0; list.is_array() && i < std::ssize(list); ++i) {
    if (TextAt(list[i], "/name") == name) return i;
  }
  return -1;
}

// The kubelet would replace $(NAME) with a variable of the container, such as its token.
std::string Literal(const std::string& argument) {
  return absl::StrReplaceAll(argument, {{"$", "$$"}});
}

// Labels take few characters, so what users have written goes into annotations.
Json Labels(const Blueprint& blueprint, const Gang& gang) {
  return {{"vtrain/coordinator", blueprint.coordinator_name},
          {"vtrain/job", gang.job_id},
          {"vtrain/attempt", absl::StrCat(gang.attempt)}};
}

// The cores of one worker. A container sees all of its machine's.
int DefaultThreads(const Json& container) {
  for (const char* key : {"/resources/requests/cpu", "/resources/limits/cpu"}) {
    if (const std::optional<Quantity> cpu = Quantity::Of(At(container, key))) {
      return std::max(1, static_cast<int>(cpu->number / (cpu->unit == "m" ? 1000 : 1)));
    }
  }
  return 1;
}

Json Arguments(const Blueprint& blueprint, const Gang& gang, const GangSettings& settings,
               int pod_workers, int threads) {
  Json arguments = {"pod", absl::StrCat("--pod-workers=", pod_workers),
                    absl::StrCat("--report=", kTerminationLog)};
  if (!blueprint.gpu_resource.empty()) arguments.push_back("--gpus");
  for (const std::string& flag : std::vector<std::string>{
           "--", "--coordinator=" + Literal(blueprint.coordinator_address), "--job=" + gang.job_id,
           absl::StrCat("--attempt=", gang.attempt), absl::StrCat("--workers=", gang.slots.size()),
           absl::StrCat("--threads=", threads), "--host=$(VT_POD_IP)"}) {
    arguments.push_back(flag);
  }
  for (const std::string& flag : settings.roots.Flags()) arguments.push_back(Literal(flag));
  return arguments;
}

void AddEnvironment(const Blueprint& blueprint, const Gang& gang, int threads, Json& variables) {
  const auto add = [&](const char* name, const std::string& pointer, const Json& value) {
    Json variable = {{"name", name}};
    variable[Json::json_pointer(pointer)] = value;
    variables.push_back(variable);
  };
  const auto add_secret = [&](const char* name, const char* key) {
    add(name, "/valueFrom/secretKeyRef", {{"name", JobName(gang)}, {"key", key}});
  };
  add("VT_POD_IP", "/valueFrom/fieldRef/fieldPath", "status.podIP");
  add_secret(kWorkerTokenVariable, "token");
  if (!blueprint.authority.empty()) add_secret(kAuthorityVariable, "ca.crt");
  add("OMP_NUM_THREADS", "/value", absl::StrCat(threads));
  for (const auto& [name, value] : WorkerDefaults(/*loopback=*/false)) {
    if (FindNamed(variables, name) < 0) add(name, "/value", value);
  }
}

void FillContainer(const Blueprint& blueprint, const Gang& gang, const GangSettings& settings,
                   int pod_workers, Json& container) {
  const int threads = settings.threads > 0 ? settings.threads : DefaultThreads(container);
  container["command"] = Json::array({"vt-keeper"});
  container["args"] = Arguments(blueprint, gang, settings, pod_workers, threads);
  container["terminationMessagePath"] = kTerminationLog;
  container["terminationMessagePolicy"] = "FallbackToLogsOnError";
  AddEnvironment(blueprint, gang, threads, container["env"]);
  for (const std::string& key : ResourcesOfOneWorker()) {
    if (const std::optional<Quantity> each = Quantity::Of(At(container, key))) {
      container[Json::json_pointer(key)] = each->Times(pod_workers);
    }
  }
  if (!blueprint.gpu_resource.empty()) {
    container["resources"]["limits"][blueprint.gpu_resource] = absl::StrCat(pod_workers);
  }
}

absl::Status CheckContainer(const Json& container, const std::string& gpu_resource) {
  if (TextAt(container, "/image").empty()) return Invalid("needs an image");
  for (const std::string key :
       {"command", "args", "terminationMessagePath", "terminationMessagePolicy"}) {
    if (container.contains(key)) return Invalid(key, " is set by the coordinator; remove it");
  }
  for (const char* name :
       {"VT_POD_IP", kWorkerTokenVariable, kAuthorityVariable, "OMP_NUM_THREADS"}) {
    if (FindNamed(At(container, "/env"), name) < 0) continue;
    return Invalid("the variable ", name, " is set by the coordinator; remove it");
  }
  for (const std::string& key : ResourcesOfOneWorker()) {
    const Json& value = At(container, key);
    if (!value.is_null() && !Quantity::Of(value)) return Invalid(key, " is not a quantity");
  }
  for (const char* key : {"/resources/requests", "/resources/limits"}) {
    if (!At(container, key).contains(gpu_resource)) continue;
    return Invalid(gpu_resource, " is set by the coordinator, to one for each worker; remove it");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckTemplate(const Json& job_template, const std::string& gpu_resource) {
  const Json& containers = At(job_template, kContainers);
  const int worker = FindNamed(containers, kWorkerContainer);
  if (worker < 0) return Invalid("must be a Job in JSON form, with a container named worker");
  for (const char* key :
       {"/metadata/name", "/spec/completionMode", "/spec/completions", "/spec/parallelism",
        "/spec/backoffLimit", "/spec/backoffLimitPerIndex", "/spec/podFailurePolicy",
        "/spec/podReplacementPolicy", "/spec/successPolicy", "/spec/template/spec/restartPolicy"}) {
    if (!At(job_template, key).is_null()) {
      return Invalid(key, " is the coordinator's to decide; remove it");
    }
  }
  VT_RETURN_IF_ERROR(
      About("the container worker", CheckContainer(containers[worker], gpu_resource)));
  try {
    JobManifest({.job_template = job_template, .gpu_resource = gpu_resource}, {.slots = {0}}, {});
  } catch (const Json::exception& error) {
    return Invalid("is not shaped like a Job: ", error.what());
  }
  return absl::OkStatus();
}

int WorkersPerPod(int workers, int most) {
  int count = std::min(workers, most);
  while (workers % count != 0) --count;
  return count;
}

std::string JobName(const Gang& gang) { return absl::StrCat(gang.job_id, "-", gang.attempt); }

std::string LabelSelector(const std::string& coordinator_name) {
  return "vtrain/coordinator=" + coordinator_name;
}

Json JobManifest(const Blueprint& blueprint, const Gang& gang, const GangSettings& settings) {
  const int workers = static_cast<int>(gang.slots.size());
  const int pod_workers = WorkersPerPod(workers, blueprint.pod_workers);
  const Json about = {{"labels", Labels(blueprint, gang)},
                      {"annotations",
                       {{"vtrain/job-name", ValidUtf8(settings.job_name)},
                        {"vtrain/owner", ValidUtf8(settings.owner)}}}};
  Json job = blueprint.job_template;
  job["apiVersion"] = "batch/v1";
  job["kind"] = "Job";
  job["metadata"].merge_patch(about);
  job["metadata"]["name"] = JobName(gang);
  job["metadata"]["annotations"]["vtrain/slots"] = absl::StrJoin(gang.slots, ",");
  // A pod that came back alone could not join the others, so the coordinator restarts them all.
  job["spec"].update({{"completionMode", "Indexed"},
                      {"completions", workers / pod_workers},
                      {"parallelism", workers / pod_workers},
                      {"backoffLimit", 0},
                      {"podReplacementPolicy", "Failed"}});
  job["spec"]["template"]["metadata"].merge_patch(about);
  Json& pod = job["spec"]["template"]["spec"];
  pod["restartPolicy"] = "Never";
  FillContainer(blueprint, gang, settings, pod_workers,
                pod["containers"][FindNamed(pod["containers"], kWorkerContainer)]);
  return job;
}

Json SecretManifest(const Blueprint& blueprint, const Gang& gang, const std::string& token,
                    const std::string& job_uid) {
  const Json owner = {
      {"apiVersion", "batch/v1"}, {"kind", "Job"}, {"name", JobName(gang)}, {"uid", job_uid}};
  return {{"apiVersion", "v1"},
          {"kind", "Secret"},
          {"metadata",
           {{"name", JobName(gang)},
            {"labels", Labels(blueprint, gang)},
            {"ownerReferences", Json::array({owner})}}},
          {"immutable", true},
          {"stringData", {{"token", token}, {"ca.crt", ValidUtf8(blueprint.authority)}}}};
}

std::optional<Gang> GangOf(const Json& job) {
  Gang gang{.job_id = TextAt(job, "/metadata/labels/vtrain~1job"), .adopted = true};
  if (!absl::SimpleAtoi(TextAt(job, "/metadata/labels/vtrain~1attempt"), &gang.attempt) ||
      JobName(gang) != TextAt(job, "/metadata/name")) {
    return std::nullopt;
  }
  const std::string slots = TextAt(job, "/metadata/annotations/vtrain~1slots");
  for (const std::string_view slot : absl::StrSplit(slots, ',')) {
    if (!absl::SimpleAtoi(slot, &gang.slots.emplace_back()) || gang.slots.back() < 0) {
      return std::nullopt;
    }
  }
  return gang;
}

std::string JobNameOfPod(const Json& pod) {
  return TextAt(pod, "/metadata/labels/vtrain~1job") + "-" +
         TextAt(pod, "/metadata/labels/vtrain~1attempt");
}

}  // namespace vtrain::server::kubernetes
