#include "worker/checkpoint/pretrained.h"

#include <algorithm>
#include <array>

#include "common/cancellation.h"
#include "common/file_descriptor.h"
#include "common/status.h"
#include "worker/checkpoint/hub.h"
#include "worker/checkpoint/lazy_tensors.h"

namespace vtrain::checkpoint {
namespace {

namespace fs = std::filesystem;

constexpr const char* kConfig = "config.json";
constexpr const char* kWeights = "diffusion_pytorch_model.safetensors";

}  // namespace

bool HasWeightsExtension(const fs::path& path) {
  constexpr std::array kExtensions{".safetensors", ".pt", ".pth", ".ckpt", ".bin"};
  return std::ranges::count(kExtensions, path.extension().string()) > 0;
}

SourceName SourceName::Parse(const std::string& source) {
  const fs::path path = source;
  if (IsHubName(source)) {
    constexpr int kSlashesBeforePath = 4;
    if (std::ranges::count(source, '/') < kSlashesBeforePath || !HasWeightsExtension(path))
      return {source, ""};
    return {source.substr(0, source.rfind('/')), path.filename()};
  }
  if (!Exists(path) || IsFolder(path)) return {source, ""};
  return {path.has_parent_path() ? path.parent_path() : ".", path.filename()};
}

absl::StatusOr<fs::path> Locate(const std::string& folder, const std::string& name,
                                const std::function<bool()>& cancelled) {
  if (IsHubName(folder)) return FetchFromHub(folder, name, cancelled);
  if (!Exists(folder)) return Invalid(folder, " does not exist");
  const fs::path path = fs::path(folder) / name;
  if (!Exists(path)) return absl::NotFoundError(absl::StrCat(folder, " has no ", name));
  return path;
}

absl::StatusOr<nlohmann::json> ReadJsonObject(const fs::path& path) {
  VT_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  nlohmann::json object = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!object.is_object()) return Invalid(path.string(), " is not a valid JSON object");
  return object;
}

absl::StatusOr<nlohmann::json> ReadPretrainedConfig(const std::string& source) {
  const SourceName name = SourceName::Parse(source);
  const absl::StatusOr<fs::path> path = Locate(name.folder, kConfig, Never);
  if (path.ok()) return ReadJsonObject(*path);
  if (name.file.empty() && absl::IsNotFound(path.status())) {
    for (const std::string inner : {"vae", "final"}) {
      if (!Locate(source, absl::StrCat(inner, "/", kConfig), Never).ok()) continue;
      return Invalid(path.status().message(), "; did you mean ", source, "/", inner, "?");
    }
  }
  return path.status();
}

absl::Status WritePretrained(FileSystem& files, const fs::path& folder,
                             const nlohmann::json& config, const NamedTensors& weights) {
  return WritePretrainedLazily(
      files, folder, config, {weights, [&](const std::string& name) { return weights.at(name); }});
}

absl::Status WritePretrainedLazily(FileSystem& files, const fs::path& folder,
                                   const nlohmann::json& config, const LazyTensors& weights) {
  VT_RETURN_IF_ERROR(files.WriteFile(folder / kConfig, config.dump(2) + "\n"));
  VT_ASSIGN_OR_RETURN(const auto file, files.Open(folder / kWeights, FileSystem::Mode::kReplace));
  return WriteLazily(weights, *file);
}

}  // namespace vtrain::checkpoint
