#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "worker/dataset/catalog.h"
#include "worker/dataset/plan/frame_sampler.h"
#include "worker/dataset/plan/planner.h"

namespace vtrain::dataset {

// The tasks of a resolved `unified` spec: which samples suit each, and the clips that it takes.
class TaskSet {
 public:
  // `validation` asks about held-out samples.
  TaskSet(const v1::JobSpec& spec, bool validation);

  int32_t size() const { return static_cast<int32_t>(tasks_.size()); }
  const v1::Task& operator[](int32_t task) const { return tasks_[task]; }

  // "" if some task suits it.
  std::string WhyUnusable(const Sample& sample, const Item& item) const;
  // For each task, the items that suit it.
  std::vector<std::vector<int32_t>> Members(const Catalog& catalog) const;
  // Why a task has no member: what keeps out the sample that comes nearest.
  std::string WhyEmpty(int32_t task, const Catalog& catalog) const;

  // Of a sample that suits the task. Without a key, it is the centre of the sample's start.
  // `most_frames` is 4k + 1.
  media::Window Cut(int32_t task, const Sample& sample, const Item& item,
                    std::optional<RandomKey> key,
                    int32_t most_frames = std::numeric_limits<int32_t>::max()) const;
  // The longest clip in each aspect ratio.
  std::vector<BatchShape> Shapes(int32_t task) const;

 private:
  // In the order in which they are checked.
  enum class Obstacle : uint8_t {
    kOtherGroup,
    kImage,
    kVideo,
    kNoSource,
    kSource,
    kQuestion,
    kUnlikeSource,
    kNoCaption,
    kTooShort,
    kNone,
  };

  Obstacle Examine(int32_t task, const Sample& sample, const Item& item) const;
  std::string Describe(Obstacle obstacle) const;
  int32_t SizeOf(int32_t task) const;
  int32_t FramesIn(int32_t task, double seconds) const;

  std::vector<v1::Task> tasks_;
  std::vector<std::vector<bool>> feeds_;  // By source and task.
  FrameSampler sampler_;
  int32_t grid_;
  bool needs_caption_;
};

}  // namespace vtrain::dataset
