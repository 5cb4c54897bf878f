#include "worker/engine/trainer.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

#include <absl/log/log.h>
#include <absl/strings/str_join.h>

#include "common/status.h"
#include "worker/checkpoint/checkpoint.h"
#include "worker/data/loader.h"
#include "worker/engine/evaluator.h"
#include "worker/engine/job_data.h"
#include "worker/engine/run_writer.h"
#include "worker/engine/stepper.h"

namespace vtrain::engine {
namespace {

using Clock = std::chrono::steady_clock;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

bool IsMultiple(int64_t step, int64_t interval) { return interval > 0 && step % interval == 0; }

data::ClipShape ShapeOf(const v1::Clip& clip) {
  return {clip.frames(), {clip.height(), clip.width()}};
}

// What rank 0 finds out for all.
struct StartingPoint {
  int64_t step = 0;
  Catalogs catalogs;
};

absl::StatusOr<StartingPoint> AgreeOnStart(const TrainingContext& context) {
  // Indexing can outlast a collective's time-out, so rank 0 keeps saying that it is not done.
  constexpr int64_t kStillIndexing = -1;
  Clock::time_point last_word = Clock::now();
  const auto between_files = [&] {
    if (SecondsSince(last_word) > 1) {
      context.group.FromRankZero(kStillIndexing);
      last_word = Clock::now();
    }
    return context.stop_requested();
  };
  StartingPoint start;
  if (context.attempt != nullptr) {
    const auto warn = [&](const std::string& message) { context.events.Notice(message); };
    VT_ASSIGN_OR_RETURN(start.step, checkpoint::NewestIntact(*context.attempt, warn));
    VT_ASSIGN_OR_RETURN(start.catalogs,
                        PrepareCatalogs(context.spec.data(), *context.attempt, start.step > 0,
                                        context.events, between_files));
  }
  do {
    start.step = context.group.FromRankZero(start.step);
  } while (start.step == kStillIndexing);
  for (data::Catalog* catalog : {&start.catalogs.train, &start.catalogs.validation}) {
    VT_ASSIGN_OR_RETURN(*catalog,
                        data::Catalog::FromJson(context.group.FromRankZero(catalog->ToJson())));
  }
  return start;
}

class Trainer {
 public:
  Trainer(const TrainingContext& context, StartingPoint start)
      : context_(context),
        spec_(context.spec),
        catalogs_(std::move(start.catalogs)),
        step_(start.step),
        saved_step_(start.step),
        stepper_(context.recipe, context.group, spec_.train()),
        planner_(catalogs_.train, spec_.data().clip().frames(),
                 RandomKey(spec_.train().seed()).With("data")),
        reader_(catalogs_.train, ShapeOf(spec_.data().clip()), CacheBytes()),
        validation_reader_(catalogs_.validation, ShapeOf(spec_.data().clip()),
                           CacheBytes() - reader_.reserved_bytes()),
        evaluator_(validation_reader_,
                   data::PlanEvaluation(catalogs_.validation, spec_.data().clip().frames(),
                                        spec_.eval().max_clips()),
                   spec_.eval().samples(), context.events) {
    if (context.attempt != nullptr) writer_.emplace(*context.attempt, context.events);
  }

  absl::Status Run() {
    VT_RETURN_IF_ERROR(step_ == 0 ? context_.recipe.LoadWeights(context_.stop_requested)
                                  : Resume());
    VT_RETURN_IF_ERROR(AnnounceStart());
    data::Loader loader(planner_, reader_, LoaderOptions());
    VT_RETURN_IF_ERROR(EvaluateIfDue());
    while (!stopping_ && !AtEnd()) {
      VT_RETURN_IF_ERROR(TakeStep(loader));
      if (AtEnd() || IsMultiple(step_, spec_.checkpoint().every())) VT_RETURN_IF_ERROR(Save());
      if (!stopping_) VT_RETURN_IF_ERROR(EvaluateIfDue());
    }
    if (stopping_) {
      VT_RETURN_IF_ERROR(Save());
      return absl::CancelledError(absl::StrCat("stopped after step ", step_));
    }
    return writer_ ? writer_->ExportModel(context_.recipe, step_) : absl::OkStatus();
  }

 private:
  int64_t CacheBytes() const { return int64_t{spec_.data().cache_megabytes()} << 20; }
  int64_t ClipsPerStep() const {
    return int64_t{spec_.data().batch_size()} * spec_.train().micro_batches();
  }
  bool AtEnd() const { return step_ >= spec_.train().steps(); }

  data::LoaderOptions LoaderOptions() const {
    const parallel::Group& group = context_.group;
    return {.position = position_,
            .steps = spec_.train().steps() - step_,
            .batch_size = spec_.data().batch_size(),
            .micro_batches = spec_.train().micro_batches(),
            .rank = group.rank(),
            .ranks = group.size(),
            // On a GPU the worker's cores have little else to do.
            .threads = group.device().is_cpu() ? 1 : std::min(at::get_num_threads(), 16),
            .pinned = group.device().is_cuda()};
  }

  absl::Status Resume() {
    const std::filesystem::path folder = checkpoint::RunFolder(spec_.output()).Checkpoint(step_);
    VT_ASSIGN_OR_RETURN(const checkpoint::Snapshot snapshot, checkpoint::Load(folder));
    position_ = snapshot.data_position;
    return About(folder.string(), stepper_.Restore(snapshot.parts));
  }

  absl::Status AnnounceStart() {
    v1::TrainingStarted started;
    started.set_step(static_cast<int32_t>(step_));
    started.set_total_steps(spec_.train().steps());
    started.set_parameters(stepper_.parameter_count());
    started.set_videos(static_cast<int32_t>(catalogs_.train.videos.size()));
    started.set_workers(context_.group.size());
    started.set_device(c10::DeviceTypeName(context_.group.device().type(), /*lower_case=*/true));
    return writer_ ? writer_->Start(started) : absl::OkStatus();
  }

  absl::Status TakeStep(data::Loader& loader) {
    const Clock::time_point start = Clock::now();
    VT_ASSIGN_OR_RETURN(const data::Loader::Step loaded, loader.Next());
    v1::StepCompleted completed;
    completed.set_data_wait_seconds(SecondsSince(start));
    for (const std::string& problem : loaded.replaced) NoteReplacedClip(problem);
    StepResult result = stepper_.Run(step_ + 1, loaded.batches, context_.stop_requested());
    if (!result.updated) return NotFinite(result);
    ++step_;
    position_ += ClipsPerStep();
    stopping_ = result.stop_requested;
    completed.set_step(static_cast<int32_t>(step_));
    completed.set_loss(result.metrics.at("loss"));
    result.metrics.erase("loss");
    completed.mutable_metrics()->insert(result.metrics.begin(), result.metrics.end());
    completed.set_clips(static_cast<int32_t>(ClipsPerStep()));
    completed.set_step_seconds(SecondsSince(start));
    return writer_ ? writer_->RecordStep(completed) : absl::OkStatus();
  }

  void NoteReplacedClip(const std::string& problem) {
    constexpr int64_t kAnnounced = 5;
    if (++replaced_clips_ > kAnnounced) {
      LOG(WARNING) << "another clip replaced " << Printable(problem);
      return;
    }
    context_.events.Notice(
        absl::StrCat("another clip replaced ", problem,
                     replaced_clips_ == kAnnounced ? "; see logs/ for more" : ""));
  }

  absl::Status NotFinite(const StepResult& result) const {
    std::string where;
    if (!result.non_finite_micro_batches.empty()) {
      const int64_t size = spec_.data().batch_size();
      const int64_t first = position_ + result.non_finite_micro_batches.front() * size;
      std::vector<std::string> clips(std::min<int64_t>(size, 4));
      for (int64_t i = 0; i < std::ssize(clips); ++i) {
        clips[i] = reader_.Describe(planner_.At(first + i));
      }
      where = absl::StrCat(" (on ", absl::StrJoin(clips, ", "), ")");
    }
    return Invalid("the loss or gradient of step ", step_ + 1, " is not finite", where,
                   "; lower optimizer.lr or set optimizer.clip_norm, and run the job again");
  }

  absl::Status EvaluateIfDue() {
    const bool due = step_ == 0 || AtEnd() || IsMultiple(step_, spec_.eval().every());
    if (!due || catalogs_.validation.videos.empty()) return absl::OkStatus();
    const std::optional<EvaluationResult> result =
        evaluator_.Run(context_.recipe, context_.group, context_.stop_requested);
    stopping_ = !result.has_value();
    if (!result || !writer_) return absl::OkStatus();
    return writer_->RecordEvaluation(step_, *result, catalogs_.validation.videos.front().fps);
  }

  absl::Status Save() {
    if (std::exchange(saved_step_, step_) == step_) return absl::OkStatus();
    if (writer_) {
      VT_RETURN_IF_ERROR(writer_->SaveCheckpoint({step_, position_, stepper_.Snapshot()},
                                                 spec_.checkpoint().keep()));
    }
    // No rank may exit, and so end the attempt, while rank 0 still writes.
    context_.group.Barrier();
    return absl::OkStatus();
  }

  const TrainingContext& context_;
  const v1::JobSpec& spec_;
  Catalogs catalogs_;
  int64_t step_;  // Steps done.
  int64_t saved_step_;
  int64_t position_ = 0;
  int64_t replaced_clips_ = 0;
  bool stopping_ = false;
  Stepper stepper_;
  data::Planner planner_;
  data::ClipReader reader_;
  data::ClipReader validation_reader_;
  Evaluator evaluator_;
  std::optional<RunWriter> writer_;
};

}  // namespace

absl::Status Train(const TrainingContext& context) {
  VT_ASSIGN_OR_RETURN(StartingPoint start, AgreeOnStart(context));
  return Trainer(context, std::move(start)).Run();
}

}  // namespace vtrain::engine
