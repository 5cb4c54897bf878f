#include "worker/checkpoint/checkpoint.h"

#include <chrono>
#include <memory>
#include <optional>
#include <ranges>
#include <thread>
#include <utility>
#include <vector>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_format.h>
#include <nlohmann/json.hpp>
#include <xxhash.h>

#include "common/progress.h"
#include "common/status.h"
#include "worker/checkpoint/mapped_file.h"

namespace vtrain::checkpoint {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr int kFormatVersion = 1;
constexpr const char* kManifest = "manifest.json";

class Hasher {
 public:
  Hasher() { XXH3_64bits_reset(state_.get()); }

  void Add(std::string_view bytes) {
    constexpr size_t kBytesBetweenTicks = 16 << 20;
    for (size_t done = 0; done < bytes.size(); done += kBytesBetweenTicks) {
      const std::string_view piece = bytes.substr(done, kBytesBetweenTicks);
      XXH3_64bits_update(state_.get(), piece.data(), piece.size());
      progress::Tick();
    }
  }
  std::string Digest() const { return absl::StrFormat("%016x", XXH3_64bits_digest(state_.get())); }

 private:
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state_{XXH3_createState(),
                                                                  &XXH3_freeState};
};

std::string Checksum(std::string_view bytes) {
  Hasher hasher;
  hasher.Add(bytes);
  return hasher.Digest();
}

// Hashes what is meant to reach the disk, rather than what can be read back from it.
class HashingFile final : public WritableFile {
 public:
  explicit HashingFile(std::unique_ptr<WritableFile> file) : file_(std::move(file)) {}

  absl::Status Append(std::string_view bytes) override {
    hasher_.Add(bytes);
    size_ += bytes.size();
    return file_->Append(bytes);
  }
  absl::Status Sync() override { return file_->Sync(); }

  json Summary() const { return {{"bytes", size_}, {"xxh3", hasher_.Digest()}}; }

 private:
  std::unique_ptr<WritableFile> file_;
  Hasher hasher_;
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

absl::Status VerifyFiles(const fs::path& folder, const json& summaries) {
  for (const auto& [name, expected] : summaries.items()) {
    VT_ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(folder / name));
    if (expected.at("bytes") != file.size) return Damaged(name, " has the wrong size");
    if (expected.at("xxh3") != Checksum(file.view())) return Damaged(name, " fails its checksum");
  }
  return absl::OkStatus();
}

absl::Status Verify(const fs::path& folder, std::optional<int64_t> step) {
  VT_ASSIGN_OR_RETURN(const json manifest, ReadManifest(folder));
  if (step && manifest.at("step") != *step) {
    return Damaged("it holds step ", manifest.at("step").dump());
  }
  return VerifyFiles(folder, manifest.at("files"));
}

std::string FileName(const std::string& part, const std::string& kind, Shard shard) {
  const std::string number = shard.count == 1 ? "" : absl::StrFormat(".%05d", shard.index);
  return absl::StrCat(part, ".", kind, number, ".safetensors");
}

// Lists a shard's files once they are whole. It lies beside the checkpoint's folder.
fs::path Receipt(const fs::path& folder, int shard) {
  return absl::StrCat(folder.string(), ".shard-", shard, ".json");
}

json Describe(const Snapshot& snapshot, int shards) {
  json manifest{{"format_version", kFormatVersion},
                {"step", snapshot.step},
                {"cursor", {{"position", snapshot.data_position}}},
                {"counters", snapshot.counters}};
  if (!snapshot.packing.empty()) manifest["cursor"]["packing"] = json::parse(snapshot.packing);
  for (const auto& [name, part] : snapshot.parts) {
    json& entry = manifest["parts"][name] = {
        {"updates", part.updates}, {"shapes", part.shapes}, {"first_step", part.first_step}};
    for (const auto& [kind, tensors] : part.tensors) {
      for (int i = 0; i < shards; ++i)
        entry["tensors"][kind].push_back(FileName(name, kind, {i, shards}));
    }
  }
  return manifest;
}

}  // namespace

absl::Status WriteShard(FileSystem& files, const fs::path& staging, const Snapshot& snapshot,
                        Shard shard) {
  const fs::path folder = staging / StepName(snapshot.step);
  if (const absl::Status made = files.MakeFolder(folder); !IsFolder(folder)) return made;
  json summaries = json::object();
  // Half a checkpoint must not keep a full disk full.
  absl::Cleanup tidy = [&] {
    for (const auto& file : summaries.items()) files.RemoveAll(folder / file.key()).IgnoreError();
  };
  for (const auto& [part_name, part] : snapshot.parts) {
    for (const auto& [kind, tensors] : part.tensors) {
      const std::string name = FileName(part_name, kind, shard);
      json& summary = summaries[name];
      VT_ASSIGN_OR_RETURN(auto opened, files.Open(folder / name, FileSystem::Mode::kReplace));
      HashingFile file(std::move(opened));
      VT_RETURN_IF_ERROR(WriteSafetensors(tensors, file));
      summary = file.Summary();
    }
  }
  VT_RETURN_IF_ERROR(
      About("a checkpoint did not read back as it was written", VerifyFiles(folder, summaries)));
  const fs::path receipt = Receipt(folder, shard.index);
  VT_RETURN_IF_ERROR(files.WriteFile(receipt.string() + ".part", summaries.dump()));
  VT_RETURN_IF_ERROR(files.Rename(receipt.string() + ".part", receipt));
  std::move(tidy).Cancel();
  return absl::OkStatus();
}

absl::Status Commit(const Attempt& attempt, const Snapshot& snapshot, int shards,
                    const std::function<bool()>& abandoned) {
  const std::string name = StepName(snapshot.step);
  const fs::path folder = attempt.Staged(name);
  FileSystem& files = attempt.files();
  json manifest = Describe(snapshot, shards);
  manifest["files"]["spec.yaml"] = {{"bytes", snapshot.spec_yaml.size()},
                                    {"xxh3", Checksum(snapshot.spec_yaml)}};
  for (int shard = 0; shard < shards; ++shard) {
    while (!Exists(Receipt(folder, shard))) {
      if (abandoned()) return absl::AbortedError("another worker could not write its shard");
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    VT_ASSIGN_OR_RETURN(const std::string receipt, ReadFile(Receipt(folder, shard)));
    manifest["files"].update(json::parse(receipt));
    VT_RETURN_IF_ERROR(files.RemoveAll(Receipt(folder, shard)));
  }
  const std::string checksum = Checksum(manifest.dump());
  manifest["xxh3"] = checksum;
  VT_RETURN_IF_ERROR(files.WriteFile(folder / "spec.yaml", snapshot.spec_yaml));
  VT_RETURN_IF_ERROR(files.WriteFile(folder / kManifest, manifest.dump(1) + "\n"));
  return attempt.Commit(name, attempt.run().Checkpoint(snapshot.step));
}

absl::Status Prune(const Attempt& attempt, int64_t keep,
                   const std::map<int64_t, double>& score_of_step) {
  VT_ASSIGN_OR_RETURN(const std::vector<int64_t> steps, attempt.run().CheckpointSteps());
  std::optional<int64_t> best;
  for (const int64_t step : steps) {
    if (!score_of_step.contains(step)) continue;
    if (!best || score_of_step.at(step) >= score_of_step.at(*best)) best = step;
  }
  for (int64_t i = 0; keep > 0 && i < std::ssize(steps) - keep; ++i) {
    if (steps[i] != best) VT_RETURN_IF_ERROR(attempt.Remove(attempt.run().Checkpoint(steps[i])));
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

absl::StatusOr<fs::path> Locate(const fs::path& checkpoint_or_run) {
  fs::path folder = checkpoint_or_run;
  if (!Exists(folder / kManifest)) {
    VT_ASSIGN_OR_RETURN(const std::vector<int64_t> steps, RunFolder(folder).CheckpointSteps());
    if (steps.empty()) {
      const bool in_run = Exists(folder / ".." / "checkpoints");
      return Invalid(folder.string(), " is neither a checkpoint nor a run with one",
                     in_run ? "; name the folder above it" : "");
    }
    folder = RunFolder(folder).Checkpoint(steps.back());
  }
  VT_RETURN_IF_ERROR(About(folder.string(), Verify(folder, std::nullopt)));
  return folder;
}

absl::StatusOr<Snapshot> Load(const fs::path& folder) {
  VT_ASSIGN_OR_RETURN(const json manifest, ReadManifest(folder));
  Snapshot snapshot{manifest.at("step"), manifest.at("cursor").at("position"),
                    manifest.at("counters")};
  if (const json& cursor = manifest.at("cursor"); cursor.contains("packing")) {
    snapshot.packing = cursor.at("packing").dump();
  }
  for (const auto& [name, entry] : manifest.at("parts").items()) {
    Snapshot::Part& part = snapshot.parts[name];
    part.updates = entry.at("updates");
    part.first_step = entry.at("first_step");
    part.shapes = entry.at("shapes");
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
