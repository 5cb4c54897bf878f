#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <ATen/ATen.h>

#include "worker/data/clip_reader.h"
#include "worker/engine/batcher.h"
#include "worker/engine/generation.h"
#include "worker/engine/recipe.h"
#include "worker/engine/tally.h"
#include "worker/parallel/sharder.h"
#include "worker/report/event_sink.h"

namespace vtrain::engine {

struct ScoredClips {
  int64_t clips = 0;
  std::map<std::string, Measured> scores;  // By their metrics' names, such as "val/psnr".
  at::Tensor samples;                      // On rank 0: CPU uint8 [N, T, H, W, 3], or undefined.
  double fps = 0;                          // At which they play at their real speed.
};

struct EvaluationResult {
  ScoredClips held_out, trained;
  Generated generated;
};

// Scores the same clips every time, sharing them among the ranks.
class Evaluator {
 public:
  // The few clips that are trained on get no Fréchet distances, which depend on a set's size.
  enum class Clips { kHeldOut, kTrained };

  Evaluator(Clips kind, data::ClipReader& reader, Batcher& batcher,
            std::vector<dataset::Clip> clips, int64_t samples, report::EventSink& events);

  // Empty if any rank was cancelled meanwhile. Every rank runs the model equally often.
  absl::StatusOr<std::optional<ScoredClips>> Run(Recipe& recipe, parallel::Sharder& sharder,
                                                 const parallel::Group& group,
                                                 const Recipe::Cancelled& cancelled);

 private:
  // One rank's.
  struct Share {
    Tally tally;
    int64_t clips = 0;
    Videos samples;  // By place among the samples.
    bool cancelled = false;
  };

  std::vector<Score> ScoresOf(const Recipe& recipe) const;
  absl::StatusOr<Share> ScoreOwnClips(Recipe& recipe, parallel::Sharder& sharder,
                                      const parallel::Group& group,
                                      const Recipe::Cancelled& cancelled);
  // On the thread that reads ahead.
  absl::StatusOr<data::Row> Read(const dataset::Clip& clip);
  double fps() const;

  Clips kind_;
  data::ClipReader& reader_;
  Batcher& batcher_;
  std::vector<dataset::Clip> clips_;
  std::map<int64_t, int64_t> sample_of_clip_;
  report::EventSink& events_;
  std::set<std::string> announced_;  // Why scores were left out.
  std::set<int64_t> unreadable_;
  std::set<int64_t> quarantined_;  // Only the one thread that reads ahead uses it.
};

// The first `eval.train_clips` clips of the step at `position`, with nothing dropped from them.
std::vector<dataset::Clip> TrainedClips(const v1::JobSpec& spec, const dataset::Planner& planner,
                                        int64_t position);

}  // namespace vtrain::engine
