#include "worker/dataset/index/check_command.h"

#include <algorithm>
#include <map>
#include <utility>

#include "common/status.h"
#include "common/text.h"
#include "worker/dataset/index/held_out.h"
#include "worker/dataset/index/job_survey.h"

namespace vtrain::dataset {
namespace {

constexpr int kFilesInPiece = 256;
constexpr size_t kSizes = 5;

void DescribeFile(const Sample& sample, v1::DataFile& file) {
  file.set_path(ValidUtf8(Describe(sample)));
  file.set_name(sample.name);
  if (!sample.captions.empty()) {
    file.set_caption(sample.captions.front());
    file.mutable_other_captions()->Add(sample.captions.begin() + 1, sample.captions.end());
  }
  file.mutable_fields()->insert(sample.fields.begin(), sample.fields.end());
  file.set_caption_per_frame(sample.caption_per_frame);
  for (const Track& track : sample.tracks) {
    v1::DataTrack& described = *file.add_tracks();
    described.set_name(track.name);
    described.set_path(ValidUtf8(track.media.path));
    described.set_frames(track.info.frames);
    described.set_width(track.info.width);
    described.set_height(track.info.height);
  }
}

void DescribeUsable(const Item& item, bool validation, v1::DataFile& file) {
  file.set_frames(item.frames);
  file.set_width(item.width);
  file.set_height(item.height);
  file.set_fps(item.fps);
  file.set_hdr(item.hdr);
  file.set_validation(validation);
}

class Totals {
 public:
  void AddProblem() {
    summary_.set_files(summary_.files() + 1);
    summary_.set_problems(summary_.problems() + 1);
  }

  void Add(const Sample& sample, const Item& item, bool validation) {
    summary_.set_files(summary_.files() + 1);
    for (const Track& track : sample.tracks) ++(*summary_.mutable_tracks())[track.name];
    if (!sample.captions.empty()) summary_.set_captioned(summary_.captioned() + 1);
    if (validation) summary_.set_validation(summary_.validation() + 1);
    ++sizes_[{item.width, item.height}];
    if (item.image) return summary_.set_images(summary_.images() + 1);
    const bool first = summary_.videos() == 0;
    summary_.set_videos(summary_.videos() + 1);
    summary_.set_seconds(summary_.seconds() + item.duration.value());
    if (first || item.frames < summary_.min_frames()) summary_.set_min_frames(item.frames);
    if (first || item.fps < summary_.min_fps()) summary_.set_min_fps(item.fps);
    summary_.set_max_frames(std::max(summary_.max_frames(), item.frames));
    summary_.set_max_fps(std::max(summary_.max_fps(), item.fps));
  }

  v1::DataSummary Summary() const {
    v1::DataSummary summary = summary_;
    std::vector<std::pair<std::pair<int, int>, int>> sizes(sizes_.begin(), sizes_.end());
    std::ranges::stable_sort(sizes, std::greater(), [](const auto& size) { return size.second; });
    sizes.resize(std::min(sizes.size(), kSizes));
    for (const auto& [size, files] : sizes) {
      v1::SizeCount& count = *summary.add_sizes();
      count.set_width(size.first);
      count.set_height(size.second);
      count.set_files(files);
    }
    return summary;
  }

 private:
  v1::DataSummary summary_;
  std::map<std::pair<int, int>, int> sizes_;
};

absl::StatusOr<v1::DataSummary> SendFiles(
    const JobSurvey& job, bool only_problems,
    const std::function<absl::Status(const v1::DataReport&)>& send) {
  Totals totals;
  v1::DataReport piece;
  for (const Survey* survey : {&job.train, &job.validation}) {
    for (int64_t i = 0; i < survey->size(); ++i) {
      const Role role = survey == &job.train ? job.roles[i] : Role::kSplitOff;
      if (role == Role::kInValidation) continue;  // It is listed there.
      const Sample sample = survey->samples[i];
      if (survey->usable(i)) {
        totals.Add(sample, survey->items[i], role != Role::kTrain);
        if (only_problems) continue;
        DescribeUsable(survey->items[i], role != Role::kTrain, *piece.add_files());
      } else {
        totals.AddProblem();
        piece.add_files()->set_problem(ValidUtf8(survey->problems.at(i)));
      }
      DescribeFile(sample, *piece.mutable_files()->rbegin());
      if (piece.files_size() < kFilesInPiece) continue;
      VT_RETURN_IF_ERROR(send(piece));
      piece.Clear();
    }
  }
  VT_RETURN_IF_ERROR(send(piece));
  return totals.Summary();
}

void AddDropped(const EpochSummary::Dropped& dropped, const std::function<Sample(int64_t)>& sample,
                v1::EpochPlan& plan) {
  if (dropped.files == 0) return;
  v1::DroppedFiles& group = *plan.add_dropped();
  group.set_reason(dropped.reason);
  group.set_files(static_cast<int32_t>(dropped.files));
  group.set_every_epoch(dropped.every_epoch);
  for (const int64_t example : dropped.examples) {
    group.add_examples(ValidUtf8(Describe(sample(example))));
  }
}

// The training files that the planner never sees.
void AddLeftOut(const v1::Data& data, const JobSurvey& job, v1::EpochPlan& plan) {
  EpochSummary::Dropped unreadable{"it cannot be read"}, held_out{kHeldOutReason};
  std::vector<Item> unfit;
  std::vector<int64_t> unfit_samples;
  for (int64_t i = 0; i < job.train.size(); ++i) {
    if (job.train.usable(i)) {
      if (job.roles[i] != Role::kTrain) AddFile(held_out, i);
    } else if (job.train.items[i].frames == 0) {
      AddFile(unreadable, i);
    } else {
      unfit.push_back(job.train.items[i]);
      unfit_samples.push_back(i);
    }
  }
  const Sifter::Result sifted = Sifter(data, /*validation=*/false).Sift(unfit);
  EpochSummary::Dropped unsuited{"it lacks what the recipe needs, as its problem says"};
  for (const int32_t i : sifted.usable) AddFile(unsuited, unfit_samples[i]);
  for (const auto& dropped : sifted.dropped) {
    AddDropped(dropped, [&](int64_t i) { return job.train.samples[unfit_samples[i]]; }, plan);
  }
  for (const auto& dropped : {unsuited, unreadable, held_out}) {
    AddDropped(dropped, [&](int64_t i) { return job.train.samples[i]; }, plan);
  }
}

absl::Status Plan(const v1::JobSpec& spec, JobSurvey job, v1::DataReport& report) {
  v1::EpochPlan& plan = *report.mutable_plan();
  AddLeftOut(spec.data(), job, plan);
  VT_ASSIGN_OR_RETURN(const Catalogs catalogs, MakeCatalogs(std::move(job)));
  VT_ASSIGN_OR_RETURN(const auto planner, PlanTraining(spec, catalogs));
  const EpochSummary epoch = planner->Summary();
  report.mutable_notes()->Add(epoch.notes.begin(), epoch.notes.end());
  plan.set_steps_per_epoch(epoch.steps);
  for (const auto& [shape, clips] : epoch.buckets) {
    v1::BucketPlan& bucket = *plan.add_buckets();
    bucket.set_name(shape.name);
    bucket.set_frames(shape.frames);
    bucket.set_width(shape.size.width);
    bucket.set_height(shape.size.height);
    bucket.set_batch_size(shape.clips);
    bucket.set_clips(static_cast<int32_t>(clips));
  }
  for (const EpochSummary::Dropped& dropped : epoch.dropped) {
    AddDropped(dropped, [&](int64_t i) { return catalogs.train.sample(i); }, plan);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Check(const v1::JobSpec& spec, const CheckRequest& request,
                   const Surroundings& surroundings,
                   const std::function<absl::Status(const v1::DataReport&)>& send) {
  VT_ASSIGN_OR_RETURN(
      JobSurvey job, SurveyJob(spec, {.despite_refusal = true, .whole_spec = !request.only_dataset},
                               surroundings));
  v1::DataReport report;
  VT_ASSIGN_OR_RETURN(*report.mutable_summary(), SendFiles(job, request.only_problems, send));
  for (const Survey* survey : {&job.train, &job.validation}) {
    report.mutable_notes()->Add(survey->notes.begin(), survey->notes.end());
  }
  const absl::Status verdict =
      request.only_dataset ? job.refusal : Plan(spec, std::move(job), report);
  VT_RETURN_IF_ERROR(send(report));
  return verdict;
}

}  // namespace vtrain::dataset
