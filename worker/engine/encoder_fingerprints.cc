#include "worker/engine/encoder_fingerprints.h"

#include <fcntl.h>

#include <algorithm>
#include <system_error>

#include "common/file_descriptor.h"
#include "common/progress.h"
#include "common/random_key.h"
#include "common/status.h"

namespace vtrain::engine {
namespace {

namespace fs = std::filesystem;

// Checkpoints rely on its exact formula.
absl::StatusOr<double> FingerprintOf(const std::vector<fs::path>& files) {
  constexpr int64_t kPages = 64, kPageBytes = 4096;
  RandomKey key(0);
  for (const fs::path& path : files) {
    std::error_code error;
    const auto size = static_cast<int64_t>(fs::file_size(path, error));
    if (error) return absl::ErrnoToStatus(error.value(), path.string());
    VT_ASSIGN_OR_RETURN(const FileDescriptor file, FileDescriptor::Open(path, O_RDONLY));
    key = key.With(size);
    const int64_t last = std::max<int64_t>(size - kPageBytes, 0);
    for (int64_t page = 0; page < kPages; ++page, progress::Tick()) {
      VT_ASSIGN_OR_RETURN(const std::string bytes,
                          file.ReadAt(last * page / (kPages - 1), kPageBytes));
      key = key.With(bytes);
    }
  }
  // 48 bits, which a double holds exactly.
  return static_cast<double>(key.value() >> 16);
}

}  // namespace

absl::Status EncoderFingerprints::Check(const Inputs& inputs, const Cancelled& cancelled) {
  for (const Encoder& encoder : inputs.encoders) {
    const std::string name = "encoder_fingerprint/" + encoder.field;
    if (checked_.contains(name)) continue;
    if (saved_.contains(name)) counters_[name] = saved_.at(name);
    // Whatever needs the files says what is wrong with them.
    const auto files = encoder.files(cancelled);
    if (!files.ok() || files->empty()) continue;
    const absl::StatusOr<double> found = FingerprintOf(*files);
    if (!found.ok()) continue;
    if (counters_.try_emplace(name, *found).first->second != *found) {
      return Invalid(inputs.key, ": the checkpoint was trained with other files for the '",
                     encoder.field, "' encoder than it has now (", files->front().string(),
                     files->size() > 1 ? ", ..." : "",
                     "); put those back, or carry the model over with init_from and a new output");
    }
    checked_.insert(name);
  }
  return absl::OkStatus();
}

}  // namespace vtrain::engine
