#include "worker/checkpoint/pretrained.h"

#include <set>

#include "common/file_descriptor.h"
#include "common/status.h"
#include "worker/checkpoint/hub.h"

namespace vtrain::checkpoint {
namespace {

namespace fs = std::filesystem;

constexpr const char* kConfig = "config.json";
constexpr const char* kWeights = "diffusion_pytorch_model.safetensors";
constexpr const char* kShardIndex = "diffusion_pytorch_model.safetensors.index.json";

bool Never() { return false; }

// The local path of one of a source's files, or NOT_FOUND.
absl::StatusOr<fs::path> Locate(const std::string& source, const std::string& name,
                                const std::function<bool()>& cancelled = Never) {
  if (IsHubName(source)) return FetchFromHub(source, name, cancelled);
  if (!Exists(source)) return Invalid(source, " does not exist");
  if (!IsFolder(source)) return Invalid(source, " is a file; name the folder with ", kConfig);
  const fs::path path = fs::path(source) / name;
  if (!Exists(path)) return absl::NotFoundError(absl::StrCat(source, " has no ", name));
  return path;
}

absl::StatusOr<nlohmann::json> ReadObject(const fs::path& path) {
  VT_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  nlohmann::json object = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!object.is_object()) return Invalid(path.string(), " is not a valid JSON object");
  return object;
}

absl::StatusOr<std::set<std::string>> ShardNames(const fs::path& index_path) {
  VT_ASSIGN_OR_RETURN(nlohmann::json index, ReadObject(index_path));
  std::set<std::string> names;
  for (const nlohmann::json& shard : index["weight_map"]) {
    const std::string name = shard.is_string() ? shard.get<std::string>() : "";
    if (name.empty() || name != fs::path(name).filename()) {
      return Invalid(index_path.string(), " names a shard outside its folder: ", shard.dump());
    }
    names.insert(name);
  }
  return names;
}

}  // namespace

absl::StatusOr<nlohmann::json> ReadPretrainedConfig(const std::string& source) {
  const absl::StatusOr<fs::path> path = Locate(source, kConfig);
  if (path.ok()) return ReadObject(*path);
  if (absl::IsNotFound(path.status())) {
    for (const std::string inner : {"vae", "final"}) {
      if (!Locate(source, absl::StrCat(inner, "/", kConfig)).ok()) continue;
      return Invalid(path.status().message(), "; did you mean ", source, "/", inner, "?");
    }
  }
  return path.status();
}

absl::StatusOr<NamedTensors> ReadPretrainedWeights(const std::string& source,
                                                   const std::function<bool()>& cancelled) {
  const absl::StatusOr<fs::path> whole = Locate(source, kWeights, cancelled);
  if (whole.ok()) return ReadSafetensors(*whole);
  const absl::StatusOr<fs::path> index =
      absl::IsNotFound(whole.status()) ? Locate(source, kShardIndex) : whole;
  if (!index.ok()) return whole.status();
  VT_ASSIGN_OR_RETURN(const std::set<std::string> names, ShardNames(*index));
  NamedTensors all;
  for (const std::string& name : names) {
    VT_ASSIGN_OR_RETURN(const fs::path path, Locate(source, name, cancelled));
    VT_ASSIGN_OR_RETURN(NamedTensors shard, ReadSafetensors(path));
    all.merge(shard);
  }
  return all;
}

absl::Status WritePretrained(FileSystem& files, const fs::path& folder,
                             const nlohmann::json& config, const NamedTensors& weights) {
  VT_RETURN_IF_ERROR(files.WriteFile(folder / kConfig, config.dump(2) + "\n"));
  VT_ASSIGN_OR_RETURN(const auto file, files.Open(folder / kWeights, FileSystem::Mode::kReplace));
  return WriteSafetensors(weights, *file);
}

}  // namespace vtrain::checkpoint
