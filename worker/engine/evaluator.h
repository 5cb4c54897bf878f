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
#include "worker/parallel/sharder.h"
#include "worker/report/event_sink.h"

namespace vtrain::engine {

// Only rank 0 has the samples and videos.
struct EvaluationResult {
  int64_t clips = 0;
  std::map<std::string, double> mean_scores;
  std::map<std::string, nlohmann::json> settings;  // Of each score.
  at::Tensor samples;                              // CPU uint8 [N, T, H, W, 3], or undefined.
  Videos videos;                                   // Those that were generated.
  double videos_fps = 0;
};

// Scores the same held-out clips every time, and generates the recipe's videos, sharing both among
// the ranks.
class Evaluator {
 public:
  Evaluator(data::ClipReader& reader, Batcher& batcher, std::vector<dataset::Clip> clips,
            int64_t samples, report::EventSink& events);

  // Without the videos. Empty if any rank was cancelled meanwhile. Every rank runs the model
  // equally often.
  absl::StatusOr<std::optional<EvaluationResult>> Run(Recipe& recipe, parallel::Sharder& sharder,
                                                      const parallel::Group& group,
                                                      const Recipe::Cancelled& cancelled);
  // The same goes for this.
  std::optional<Videos> Generate(Recipe& recipe, parallel::Sharder& sharder,
                                 const parallel::Group& group, const Recipe::Cancelled& cancelled);
  // The rate at which the samples play at their real speed.
  double fps() const;

 private:
  // One rank's share.
  struct Tally {
    int64_t clips = 0;
    at::Tensor scores;
    Videos samples;  // By place among the samples.
    bool cancelled = false;
  };

  absl::StatusOr<Tally> ScoreOwnClips(Recipe& recipe, parallel::Sharder& sharder,
                                      const parallel::Group& group,
                                      const Recipe::Cancelled& cancelled);
  // On the thread that reads ahead.
  absl::StatusOr<data::Row> Read(const dataset::Clip& clip);

  data::ClipReader& reader_;
  Batcher& batcher_;
  std::vector<dataset::Clip> clips_;
  std::map<int64_t, int64_t> sample_of_clip_;
  report::EventSink& events_;
  std::set<int64_t> unreadable_;
  std::set<int64_t> quarantined_;  // Only the one thread that reads ahead uses it.
};

}  // namespace vtrain::engine
