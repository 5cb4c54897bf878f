#include "worker/checkpoint/checkpoint.h"

#include <memory>
#include <ranges>
#include <utility>
#include <vector>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_format.h>
#include <nlohmann/json.hpp>
#include <xxhash.h>

#include "common/status.h"
#include "worker/checkpoint/mapped_file.h"

namespace vtrain::checkpoint {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr int kFormatVersion = 1;
constexpr const char* kManifest = "manifest.json";

std::string Hex(uint64_t hash) { return absl::StrFormat("%016x", hash); }
std::string Checksum(std::string_view bytes) {
  return Hex(XXH3_64bits(bytes.data(), bytes.size()));
}

// Hashes what is meant to reach the disk, rather than what can be read back from it.
class HashingFile final : public WritableFile {
 public:
  explicit HashingFile(std::unique_ptr<WritableFile> file) : file_(std::move(file)) {
    XXH3_64bits_reset(state_.get());
  }

  absl::Status Append(std::string_view bytes) override {
    XXH3_64bits_update(state_.get(), bytes.data(), bytes.size());
    size_ += bytes.size();
    return file_->Append(bytes);
  }
  absl::Status Sync() override { return file_->Sync(); }

  json Summary() const {
    return {{"bytes", size_}, {"xxh3", Hex(XXH3_64bits_digest(state_.get()))}};
  }

 private:
  std::unique_ptr<WritableFile> file_;
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state_{XXH3_createState(),
                                                                  &XXH3_freeState};
  size_t size_ = 0;
};

absl::StatusOr<json> ReadManifest(const fs::path& folder) {
  VT_ASSIGN_OR_RETURN(const std::string text, ReadFile(folder / kManifest));
  json manifest = json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!manifest.is_object()) return Damaged(kManifest, " is not valid JSON");
  const json checksum = manifest["xxh3"];
  manifest.erase("xxh3");
  if (checksum != Checksum(manifest.dump())) return Damaged(kManifest, " fails its checksum");
  if (manifest["format_version"] != kFormatVersion) {
    return Refused(folder.string(), " was written by a newer vtrain");
  }
  return manifest;
}

absl::Status Verify(const fs::path& folder, int64_t step) {
  VT_ASSIGN_OR_RETURN(const json manifest, ReadManifest(folder));
  if (manifest.at("step") != step) return Damaged("it holds step ", manifest.at("step").dump());
  for (const auto& [name, expected] : manifest.at("files").items()) {
    VT_ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(folder / name));
    if (expected.at("bytes") != file.size) return Damaged(name, " has the wrong size");
    if (expected.at("xxh3") != Checksum(file.view())) return Damaged(name, " fails its checksum");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Save(const Attempt& attempt, const Snapshot& snapshot) {
  const std::string name = StepName(snapshot.step);
  const fs::path folder = attempt.Staged(name);
  FileSystem& files = attempt.files();
  VT_RETURN_IF_ERROR(files.MakeFolder(folder));
  // Half a checkpoint must not keep a full disk full.
  const absl::Cleanup tidy = [&] { files.RemoveAll(folder).IgnoreError(); };
  json manifest{{"format_version", kFormatVersion},
                {"step", snapshot.step},
                {"cursor", {{"position", snapshot.data_position}}}};
  for (const auto& [part_name, part] : snapshot.parts) {
    manifest["parts"][part_name]["updates"] = part.updates;
    for (const auto& [kind, tensors] : part.tensors) {
      const std::string file_name = absl::StrCat(part_name, ".", kind, ".safetensors");
      VT_ASSIGN_OR_RETURN(auto opened, files.Open(folder / file_name, FileSystem::Mode::kReplace));
      HashingFile file(std::move(opened));
      VT_RETURN_IF_ERROR(WriteSafetensors(tensors, file));
      manifest["parts"][part_name]["tensors"][kind] = json::array({file_name});
      manifest["files"][file_name] = file.Summary();
    }
  }
  const std::string checksum = Checksum(manifest.dump());
  manifest["xxh3"] = checksum;
  VT_RETURN_IF_ERROR(files.WriteFile(folder / kManifest, manifest.dump(2) + "\n"));
  return attempt.Commit(name, attempt.run().Checkpoint(snapshot.step));
}

absl::Status Prune(const Attempt& attempt, int64_t keep) {
  VT_ASSIGN_OR_RETURN(const std::vector<int64_t> steps, attempt.run().CheckpointSteps());
  for (int64_t i = 0; keep > 0 && i < std::ssize(steps) - keep; ++i) {
    VT_RETURN_IF_ERROR(attempt.Remove(attempt.run().Checkpoint(steps[i])));
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> NewestIntact(const Attempt& attempt,
                                     const std::function<void(const std::string&)>& warn) {
  const RunFolder& run = attempt.run();
  VT_ASSIGN_OR_RETURN(const std::vector<int64_t> steps, run.CheckpointSteps());
  std::vector<std::pair<int64_t, std::string>> damaged;
  for (const int64_t step : steps | std::views::reverse) {
    const absl::Status verdict = Verify(run.Checkpoint(step), step);
    if (absl::IsDataLoss(verdict) || absl::IsNotFound(verdict)) {
      damaged.emplace_back(step, verdict.message());
      continue;
    }
    // Any other error, such as a permission, says nothing about the checkpoint.
    VT_RETURN_IF_ERROR(verdict);
    for (const auto& [bad, problem] : damaged) {
      VT_ASSIGN_OR_RETURN(const fs::path aside,
                          attempt.SetAside(run.Checkpoint(bad), "damaged-" + StepName(bad)));
      warn(absl::StrCat("checkpoint ", StepName(bad), " is damaged (", problem,
                        ") and was moved to ", aside.string()));
    }
    return step;
  }
  if (damaged.empty()) return 0;
  return Damaged("every checkpoint is damaged, so the run cannot resume; ",
                 run.Checkpoint(damaged[0].first).string(), ": ", damaged[0].second);
}

absl::StatusOr<Snapshot> Load(const fs::path& folder) {
  VT_ASSIGN_OR_RETURN(const json manifest, ReadManifest(folder));
  Snapshot snapshot{manifest.at("step"), manifest.at("cursor").at("position")};
  for (const auto& [name, entry] : manifest.at("parts").items()) {
    Snapshot::Part& part = snapshot.parts[name];
    part.updates = entry.at("updates");
    for (const auto& [kind, file_names] : entry.at("tensors").items()) {
      for (const std::string file_name : file_names) {
        VT_ASSIGN_OR_RETURN(NamedTensors tensors, ReadSafetensors(folder / file_name));
        part.tensors[kind].merge(tensors);
      }
    }
  }
  return snapshot;
}

}  // namespace vtrain::checkpoint
