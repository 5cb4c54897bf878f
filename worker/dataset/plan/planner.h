// Decides what every step holds, from the index and the seed alone.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "common/random_key.h"
#include "vtrain/v1/job_spec.pb.h"
#include "worker/dataset/item.h"
#include "worker/dataset/sample.h"

namespace vtrain::dataset {

class Catalog;

struct Clip {
  int64_t item;  // Its place in the catalog.
  media::Window window;
  // In a pack: its place in `unified.tasks`, and the key of all that its length depends on, such as
  // its caption and what is dropped. A held-out clip has no key.
  int32_t task = -1;
  std::optional<RandomKey> key;
};

// How long a clip is in a pack. Thread-safe.
using CountTokens = std::function<int64_t(const Sample&, const Item&, const Clip&)>;

// Clips of one shape, or a pack.
struct MicroBatch {
  std::vector<Clip> clips;
  int64_t tokens = 0;  // Of a pack.
};

struct BatchShape {
  std::string name;  // Such as "256px 16:9 x 17".
  int32_t clips;
  int32_t frames;
  media::FrameSize size;
};

// Every shape that a micro-batch of the resolved spec can have, whatever its data. For packs,
// they are those of each task's longest clips.
absl::StatusOr<std::vector<BatchShape>> BatchShapes(const v1::JobSpec& spec);

struct EpochSummary {
  struct Bucket {
    BatchShape shape;
    int64_t clips = 0;
  };
  struct Dropped {
    std::string reason;
    int64_t files = 0;
    std::vector<int64_t> examples;  // The first few items.
    bool every_epoch = true;        // Otherwise it is chance, and other epochs take them.
  };
  std::vector<Bucket> buckets;  // Those with clips.
  std::vector<Dropped> dropped;
  double steps = 0;
  std::vector<std::string> notes;  // What else the user should know.
};

// An endless sequence of steps. A run's place in it is one number, which starts at 0. Thread-safe.
class Planner {
 public:
  // `items` must outlive it. INVALID_ARGUMENT, with the reasons, if no clip would ever be kept.
  static absl::StatusOr<std::unique_ptr<Planner>> Create(const v1::JobSpec& spec,
                                                         std::span<const Item> items);
  // The same, and for a `unified` spec too. Its packs are made with `count_tokens`; without that,
  // each micro-batch is one clip, and the tasks take turns.
  static absl::StatusOr<std::unique_ptr<Planner>> Create(const v1::JobSpec& spec,
                                                         const Catalog& catalog,
                                                         const CountTokens& count_tokens);
  virtual ~Planner() = default;

  // One of the `train.micro_batches` micro-batches of the step at `position`.
  virtual MicroBatch At(int64_t position, int micro_batch) const = 0;
  // The position of the following step.
  virtual int64_t After(int64_t position) const = 0;
  // What stands in for clip `place` of that micro-batch, when it and the earlier choices, which
  // count from 1, cannot be decoded. It has the same shape; in a pack, the same task and no more
  // tokens, and it is that clip itself if no other is found.
  virtual Clip Substitute(int64_t position, int micro_batch, int place, int choice) const = 0;
  // Of the first epoch. Packs have only an estimate of its steps.
  virtual EpochSummary Summary() const = 0;

  // A pack depends on all earlier ones. This is JSON, with which a new planner that is given it in
  // Resume goes on from `position` without making those again. Others have "".
  virtual std::string StateAt(int64_t /*position*/) const { return ""; }
  virtual absl::Status Resume(int64_t /*position*/, std::string_view /*state*/) {
    return absl::OkStatus();
  }
  // The draws that were too long for a pack, up to a few steps past `position`.
  virtual EpochSummary::Dropped Oversize(int64_t /*position*/) const { return {}; }
};

// Why the spec can never take a clip from the item, or "". `validation` asks about `data.clip`.
// It reads the spec each time; for many items, keep a Sifter.
std::string WhyUnusable(const v1::JobSpec& spec, const Item& item, bool validation);

// At most `eval.max_clips` clips of shape `data.clip` that do not overlap, shared evenly among the
// usable items and spread over each.
std::vector<Clip> PlanEvaluation(const v1::JobSpec& spec, std::span<const Item> items);
// The same, and for a `unified` spec too: its clips are shared evenly among the tasks, each of
// which takes one from a sample, and none is too long to be trained on.
std::vector<Clip> PlanEvaluation(const v1::JobSpec& spec, const Catalog& catalog,
                                 const CountTokens& count_tokens);

}  // namespace vtrain::dataset
