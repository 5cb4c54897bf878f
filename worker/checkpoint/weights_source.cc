#include "worker/checkpoint/weights_source.h"

#include <array>
#include <set>
#include <utility>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "common/status.h"
#include "common/text.h"
#include "worker/checkpoint/hub.h"
#include "worker/checkpoint/mapped_file.h"
#include "worker/checkpoint/pretrained.h"
#include "worker/checkpoint/torch_file.h"

namespace vtrain::checkpoint {
namespace {

namespace fs = std::filesystem;
using Cancelled = std::function<bool()>;

// In order of preference. The last is WF-VAE's.
constexpr std::array kUsualNames{"diffusion_pytorch_model.safetensors",
                                 "diffusion_pytorch_model.safetensors.index.json",
                                 "model.safetensors",
                                 "model.safetensors.index.json",
                                 "diffusion_pytorch_model.bin",
                                 "diffusion_pytorch_model.bin.index.json",
                                 "pytorch_model.bin",
                                 "pytorch_model.bin.index.json",
                                 "merged.ckpt"};

// By its contents, since names often lie.
absl::StatusOr<NamedTensors> ReadWeightsFile(const fs::path& path) {
  constexpr size_t kJsonStart = 8, kTarMagicStart = 257;
  if (std::error_code unknown; fs::is_other(path, unknown)) {
    return Invalid(path.string(), " is a pipe or a device, not a file");
  }
  VT_ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(path));
  const std::string_view bytes = file.view();
  const bool has_header =
      bytes.size() > kJsonStart && bytes[kJsonStart] == '{' && bytes[kJsonStart - 1] == 0;
  if (has_header || bytes.starts_with("version https://git-lfs")) return ReadSafetensors(path);
  if (MayBeTorchFile(bytes)) return About(path.string(), ReadTorchFile(file));
  const char* problem = "is neither a safetensors file nor one that torch.save wrote";
  if (bytes.empty()) {
    problem = "is empty";
  } else if (absl::StripLeadingAsciiWhitespace(bytes.substr(0, 1024)).starts_with('<')) {
    problem = "is a web page, not the weights; download the file itself";
  } else if (bytes.size() > kTarMagicStart && bytes.substr(kTarMagicStart).starts_with("ustar")) {
    problem = "is a tar archive; unpack it or, if PyTorch 0.1 wrote it, load and save it again";
  }
  return Damaged(path.string(), ": ", problem);
}

absl::StatusOr<std::vector<fs::path>> LocateShards(const std::string& folder,
                                                   const fs::path& index_path,
                                                   const Cancelled& cancelled) {
  VT_ASSIGN_OR_RETURN(nlohmann::json index, ReadJsonObject(index_path));
  std::set<std::string> names;
  for (const nlohmann::json& shard : index["weight_map"]) {
    const std::string name = shard.is_string() ? shard.get<std::string>() : "";
    if (name.empty() || name != fs::path(name).filename()) {
      return Invalid(index_path.string(), " names a shard outside its folder: ", shard.dump());
    }
    names.insert(name);
  }
  std::vector<fs::path> paths;
  for (const std::string& name : names) {
    VT_ASSIGN_OR_RETURN(paths.emplace_back(), Locate(folder, name, cancelled));
  }
  return paths;
}

absl::StatusOr<fs::path> OnlyWeightsFile(const std::string& folder) {
  VT_ASSIGN_OR_RETURN(const std::vector<fs::path> paths, ListFolder(folder));
  std::vector<std::string> names;
  for (const fs::path& path : paths) {
    if (HasWeightsExtension(path) && !IsFolder(path)) names.push_back(path.filename());
  }
  if (names.size() == 1) return fs::path(folder) / names.front();
  if (names.empty()) return absl::NotFoundError(folder + " has no file of weights");
  return Invalid(folder, " has ", names.size(), " files of weights; name one, such as ",
                 names.front());
}

absl::StatusOr<fs::path> FindInFolder(const std::string& folder, const Cancelled& cancelled) {
  for (const char* name : kUsualNames) {
    const absl::StatusOr<fs::path> path = Locate(folder, name, cancelled);
    if (absl::IsNotFound(path.status())) continue;
    if (absl::IsUnavailable(path.status())) {
      for (const char* other : kUsualNames) {
        if (const auto cached = FindInHubCache(folder, other)) return *cached;
      }
    }
    return path;
  }
  if (!IsHubName(folder)) return OnlyWeightsFile(folder);
  return absl::NotFoundError(
      absl::StrCat(folder, " has no ", kUsualNames[0], ", ", kUsualNames[2], " or the like",
                   HubIsOffline() ? " in the cache, and HF_HUB_OFFLINE is set"
                                  : "; check the name, or name the file itself"));
}

std::string_view WithoutWrappers(std::string_view name) {
  while (absl::ConsumePrefix(&name, "module.") || absl::ConsumePrefix(&name, "_orig_mod.")) {
  }
  return name;
}

// The first two levels of the names.
std::string ListEntries(const NamedTensors& all) {
  constexpr size_t kShown = 12;
  std::set<std::string> entries;
  for (const auto& [name, tensor] : all) {
    const std::vector<std::string> levels = absl::StrSplit(name, absl::MaxSplits('.', 2));
    if (levels.size() == 1) continue;
    const bool deeper = levels.size() == 3 && WithoutWrappers(levels[1] + ".").size() > 1;
    entries.insert(deeper ? levels[0] + "." + levels[1] : levels[0]);
  }
  if (entries.empty()) return "none";
  std::vector<std::string> shown(entries.begin(), entries.end());
  if (shown.size() > kShown) {
    shown.resize(kShown);
    shown.emplace_back("...");
  }
  return absl::StrJoin(shown, ", ");
}

}  // namespace

absl::StatusOr<std::vector<fs::path>> WeightFiles(const std::string& source,
                                                  const Cancelled& cancelled) {
  const SourceName name = SourceName::Parse(source);
  VT_ASSIGN_OR_RETURN(const fs::path path, name.file.empty()
                                               ? FindInFolder(name.folder, cancelled)
                                               : Locate(name.folder, name.file, cancelled));
  if (path.string().ends_with(".index.json")) return LocateShards(name.folder, path, cancelled);
  return std::vector{path};
}

absl::StatusOr<NamedTensors> ReadWeights(const std::string& source, const Cancelled& cancelled) {
  VT_ASSIGN_OR_RETURN(const std::vector<fs::path> paths, WeightFiles(source, cancelled));
  NamedTensors all;
  for (const fs::path& path : paths) {
    VT_ASSIGN_OR_RETURN(NamedTensors shard, ReadWeightsFile(path));
    all.merge(shard);
  }
  return all;
}

absl::StatusOr<NamedTensors> SelectEntry(const NamedTensors& all, const std::string& entry) {
  const std::string prefix = entry.empty() || entry.ends_with('.') ? entry : entry + ".";
  NamedTensors selected;
  for (auto it = all.lower_bound(prefix); it != all.end() && it->first.starts_with(prefix); ++it) {
    const std::string_view name =
        WithoutWrappers(std::string_view(it->first).substr(prefix.size()));
    if (!selected.emplace(name, it->second).second) {
      return Invalid("two tensors are named ", name, ", with and without a wrapper's prefix");
    }
  }
  if (!selected.empty() || entry.empty()) return selected;
  return Invalid("there are no tensors under '", Printable(entry), "'; the entries are ",
                 ListEntries(all));
}

}  // namespace vtrain::checkpoint
