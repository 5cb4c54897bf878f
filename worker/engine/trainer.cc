#include "worker/engine/trainer.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <optional>
#include <utility>

#include "common/spec_writer.h"
#include "common/status.h"
#include "worker/checkpoint/checkpoint.h"
#include "worker/engine/checkpointer.h"
#include "worker/engine/evaluator.h"
#include "worker/engine/feed.h"
#include "worker/engine/initial_state.h"
#include "worker/engine/profiling.h"
#include "worker/engine/replica_check.h"
#include "worker/engine/run_inputs.h"
#include "worker/engine/run_writer.h"
#include "worker/engine/sampling_record.h"
#include "worker/engine/starting_point.h"
#include "worker/engine/stopwatch.h"
#include "worker/report/rank_status.h"

namespace vtrain::engine {
namespace {

// Among a checkpoint's counters, so that a resumed run scores the same trained clips.
constexpr const char* kLatestPosition = "latest_position";

bool IsMultiple(int64_t step, int64_t interval) { return interval > 0 && step % interval == 0; }

v1::Train WithSteps(v1::Train train, const dataset::Planner& planner) {
  if (!train.has_epochs()) return train;
  const double steps = train.epochs() * planner.Summary().steps;
  // Less a little, so that 0.1 of 30 is 3.
  train.set_steps(static_cast<int32_t>(
      std::clamp<double>(std::ceil(steps - 1e-9), 1, std::numeric_limits<int32_t>::max())));
  return train;
}

absl::StatusOr<std::unique_ptr<dataset::Planner>> PlanFrom(const v1::JobSpec& spec,
                                                           const StartingPoint& start,
                                                           const Inputs& inputs) {
  VT_ASSIGN_OR_RETURN(auto planner,
                      dataset::Planner::Create(spec, start.catalogs.train, inputs.count_tokens));
  if (!inputs.collate) return planner;
  VT_ASSIGN_OR_RETURN(checkpoint::Snapshot state,
                      Resumed(checkpoint::RunFolder(spec.output()), start));
  VT_RETURN_IF_ERROR(
      planner->Resume(static_cast<int64_t>(state.counters[kLatestPosition]), state.packing));
  return planner;
}

class Trainer {
 public:
  Trainer(const TrainingContext& context, const StartingPoint& start,
          const dataset::Planner& planner, RunInputs& inputs)
      : context_(context),
        spec_(context.spec),
        run_(spec_.output()),
        pinned_spec_(start.pinned_spec),
        catalogs_(start.catalogs),
        planner_(planner),
        inputs_(inputs),
        feed_(context, catalogs_, planner, inputs.batcher()),
        train_(WithSteps(spec_.train(), planner)),
        stepper_(context.recipe, context.group, train_, spec_.ema()),
        evaluator_(Evaluator::Clips::kHeldOut, feed_.validation_reader(), inputs.batcher(),
                   dataset::PlanEvaluation(spec_, catalogs_.validation,
                                           inputs.batcher().inputs().count_tokens),
                   spec_.eval().samples(), context.events),
        tracer_(spec_.profile(), run_.root() / "profile", context.group.rank(),
                context.group.device()),
        checkpointer_(
            stepper_, context.group, context.files, run_.Staging(start.attempt),
            [this](auto&&... arguments) { return writer_->CommitCheckpoint(arguments...); }) {
    if (context.attempt == nullptr) return;
    writer_.emplace(*context.attempt, spec_, context.events);
    if (Generates()) sampling_.emplace(*context.attempt, spec_, context.events);
  }

  absl::Status Run(int64_t checkpoint_step) {
    VT_RETURN_IF_ERROR(stepper_.LoadFixed(context_.stop_requested));
    VT_RETURN_IF_ERROR(StartFrom(checkpoint_step, std::nullopt));
    while (!stopping_ && !AtEnd()) {
      VT_ASSIGN_OR_RETURN(const Requests requested, TakeStep());
      VT_RETURN_IF_ERROR(checkpointer_.Poll());
      save_owed_ |= requested.save || SaveIsDue();
      if (SkippedInARow() >= train_.max_skipped_steps() || (AtEnd() && !Trusted())) {
        VT_RETURN_IF_ERROR(RollBack());
        continue;
      }
      stopping_ = requested.stop && Trusted();
      if (IsMultiple(step_, train_.check_replicas_every())) {
        VT_RETURN_IF_ERROR(CheckReplicas(stepper_, context_.group));
      }
      if (save_owed_ && Trusted()) VT_RETURN_IF_ERROR(Save());
      if (EvaluationIsDue()) VT_RETURN_IF_ERROR(Evaluate());
    }
    if (stopping_) VT_RETURN_IF_ERROR(Save());
    report::Enter(v1::ACTIVITY_SAVING);
    VT_RETURN_IF_ERROR(checkpointer_.Finish());
    if (stopping_) return absl::CancelledError(absl::StrCat("stopped after step ", step_));
    report::Enter(v1::ACTIVITY_EXPORTING);
    if (!writer_ || step_ == 0) return absl::OkStatus();
    return writer_->ExportModel(context_.recipe, step_, context_.group.device(), context_.programs);
  }

 private:
  bool AtEnd() const { return step_ >= train_.steps(); }

  bool EvaluationIsDue() const { return AtEnd() || IsMultiple(step_, spec_.eval().every()); }

  int64_t CountGenerated() const {
    const Generation generation = context_.recipe.Generates();
    return generation.videos + generation.captions;
  }

  bool Generates() const { return CountGenerated() > 0; }

  // While steps are skipped, the weights may be what is wrong. Saving, and so stopping, waits until
  // a good step or a rollback settles that.
  bool Trusted() const { return SkippedInARow() == 0; }

  int64_t SkippedInARow() const {
    int64_t most = 0;
    for (const auto& [part, steps] : skipped_in_a_row_) most = std::max(most, steps);
    return most;
  }

  // Videos take long, cannot always be cut short, and may take the attempt down.
  bool SaveIsDue() const {
    return AtEnd() || IsMultiple(step_, spec_.checkpoint().every()) ||
           (EvaluationIsDue() && (Generates() || !spec_.checkpoint().best_metric().empty()));
  }

  absl::StatusOr<checkpoint::Snapshot> LoadState(int64_t checkpoint_step) {
    if (checkpoint_step == 0) {
      return LoadInitialState(pinned_spec_, context_.recipe, stepper_, context_.stop_requested);
    }
    const std::filesystem::path folder = run_.Checkpoint(checkpoint_step);
    VT_ASSIGN_OR_RETURN(checkpoint::Snapshot state, checkpoint::Load(folder));
    if (state.parts.size() != stepper_.parts().size())
      return Damaged(folder.string(), " lacks a part");
    VT_RETURN_IF_ERROR(About(folder.string(), stepper_.Restore(state)));
    return state;
  }

  // A rollback names the position in the data from which to go on.
  absl::Status StartFrom(int64_t checkpoint_step, std::optional<int64_t> position) {
    VT_ASSIGN_OR_RETURN(checkpoint::Snapshot state, LoadState(checkpoint_step));
    step_ = state.step;
    report::NoteStepsDone(step_);
    saved_step_ = checkpoint_step;
    if (step_ > train_.steps() || (AtEnd() && step_ != checkpoint_step)) {
      return Invalid("train.epochs: the run is already at step ", step_);
    }
    skipped_in_a_row_.clear();
    save_owed_ = false;
    if (!position && checkpoint_step > 0)
      rollbacks_ = static_cast<int64_t>(state.counters["rollbacks"]);
    feed_.Seek(position.value_or(state.data_position), train_.steps() - step_);
    latest_position_ = checkpoint_step > 0 && state.counters.contains(kLatestPosition)
                           ? static_cast<int64_t>(state.counters[kLatestPosition])
                           : feed_.position();
    VT_RETURN_IF_ERROR(AnnounceStart());
    if (sampling_) VT_RETURN_IF_ERROR(sampling_->Rewind(checkpoint_step));
    return checkpoint_step == 0 || EvaluationIsDue() ? Evaluate() : absl::OkStatus();
  }

  absl::Status AnnounceStart() {
    v1::TrainingStarted started;
    started.set_step(static_cast<int32_t>(step_));
    started.set_total_steps(train_.steps());
    started.set_parameters(CountParameters(context_.recipe));
    started.set_videos(static_cast<int32_t>(catalogs_.train.items().size()));
    started.set_workers(context_.group.size());
    started.set_device(c10::DeviceTypeName(context_.group.device().type(), /*lower_case=*/true));
    return writer_ ? writer_->Start(started) : absl::OkStatus();
  }

  absl::StatusOr<Requests> TakeStep() {
    tracer_.BeforeStep(++step_);
    const Stopwatch watch;
    report::Enter(v1::ACTIVITY_READING_CLIPS);
    latest_position_ = feed_.position();
    VT_ASSIGN_OR_RETURN(const std::vector<data::Batch> batches, feed_.Next());
    v1::StepCompleted completed;
    completed.set_data_wait_seconds(watch.seconds());
    report::Enter(v1::ACTIVITY_TRAINING);
    StepResult result = stepper_.Run(
        step_, batches, {context_.stop_requested(), writer_ && context_.take_save_request()});
    completed.set_step_seconds(watch.seconds());
    report::NoteStepsDone(step_);
    report::NoteStepTimes(result.timings["forward_seconds"] + result.timings["backward_seconds"],
                          completed.data_wait_seconds());
    VT_RETURN_IF_ERROR(tracer_.AfterStep(step_, AtEnd() || result.requested.stop));
    if (result.outcome == StepResult::Outcome::kUpdated) {
      for (const std::string& part : result.parts) skipped_in_a_row_.erase(part);
    }
    if (result.outcome == StepResult::Outcome::kNotFinite) NoteSkippedStep(result);
    if (!writer_) return result.requested;
    completed.set_step(static_cast<int32_t>(step_));
    completed.set_loss(result.metrics.extract("loss").mapped());
    completed.set_clips(static_cast<int32_t>(feed_.CountClips()));
    auto& metrics = *completed.mutable_metrics();
    metrics.insert(result.metrics.begin(), result.metrics.end());
    metrics.insert(result.timings.begin(), result.timings.end());
    metrics["clips_per_second"] = completed.clips() / completed.step_seconds();
    for (const auto& [name, value] : feed_.ReportPacks(completed.step_seconds()))
      metrics[name] = value;
    metrics["peak_memory_bytes"] = static_cast<double>(PeakMemoryBytes(context_.group.device()));
    VT_RETURN_IF_ERROR(writer_->RecordStep(completed));
    return result.requested;
  }

  void NoteSkippedStep(const StepResult& result) {
    for (const std::string& part : result.parts) ++skipped_in_a_row_[part];
    std::vector<int64_t> suspects = result.non_finite_micro_batches;
    const char* what = suspects.empty() ? "gradient" : "loss";
    if (suspects.empty()) {
      suspects.resize(train_.micro_batches());
      std::iota(suspects.begin(), suspects.end(), 0);
    }
    if (!writer_) return;
    context_.events.Notice(absl::StrCat("step ", step_, " was skipped: its ", what,
                                        " is not finite on ", feed_.Describe(suspects)));
  }

  absl::Status RollBack() {
    report::Enter(v1::ACTIVITY_SAVING);
    VT_RETURN_IF_ERROR(checkpointer_.Finish());
    if (++rollbacks_ > train_.max_rollbacks()) {
      return Invalid("the loss or gradient is not finite at step ", step_, ", after ",
                     Counted(train_.max_rollbacks(), "rollback"),
                     "; lower optimizer.lr or set optimizer.clip_norm, and run the job again");
    }
    VT_ASSIGN_OR_RETURN(const int64_t checkpoint_step, AgreeOnCheckpoint(context_));
    if (writer_) {
      context_.events.Notice(
          absl::StrCat("after ", Counted(SkippedInARow(), "skipped step"), ", rolling back to ",
                       checkpoint_step == 0 ? "the start" : checkpoint::StepName(checkpoint_step),
                       " and going on with new clips"));
    }
    return StartFrom(checkpoint_step, feed_.position());
  }

  bool EvaluationIsCancelled() const { return Trusted() && context_.stop_requested(); }

  absl::Status Evaluate() {
    if (stopping_ || (catalogs_.validation.items().empty() && !Generates())) {
      return absl::OkStatus();
    }
    report::Enter(v1::ACTIVITY_EVALUATING);
    context_.recipe.PrepareEvaluation(step_);
    const auto swap_if_averaged = [this] {
      if (spec_.ema().decay() == 0 || spec_.ema().evaluated() != v1::WEIGHTS_EMA) return;
      for (PartState& part : stepper_.parts()) part.SwapEma();
    };
    swap_if_averaged();
    VT_ASSIGN_OR_RETURN(std::optional<EvaluationResult> result, ScoreClips());
    VT_ASSIGN_OR_RETURN(const bool generating, result&& Generates() ? BeginVideos() : false);
    std::optional<Generated> generated = generating ? GenerateVideos() : Generated();
    swap_if_averaged();
    stopping_ = !result || !generated;
    if (!result || !generated) return sampling_ ? sampling_->Abandon() : absl::OkStatus();
    if (!writer_) return absl::OkStatus();
    result->generated = *std::move(generated);
    VT_RETURN_IF_ERROR(writer_->RecordEvaluation(step_, *result, context_.recipe.Generates()));
    if (!generating || !sampling_) return absl::OkStatus();
    return sampling_->End(result->generated.size() == CountGenerated());
  }

  // Empty if it was cancelled.
  absl::StatusOr<std::optional<EvaluationResult>> ScoreClips() {
    const auto run = [this](Evaluator& evaluator) {
      return evaluator.Run(context_.recipe, stepper_.sharder(), context_.group,
                           [this] { return EvaluationIsCancelled(); });
    };
    VT_ASSIGN_OR_RETURN(const std::optional<ScoredClips> held_out, run(evaluator_));
    if (!held_out) return std::nullopt;
    Evaluator of_latest_step(Evaluator::Clips::kTrained, feed_.train_reader(), inputs_.batcher(),
                             TrainedClips(spec_, planner_, latest_position_),
                             spec_.eval().train_clips(), context_.events);
    VT_ASSIGN_OR_RETURN(const std::optional<ScoredClips> trained, run(of_latest_step));
    if (!trained) return std::nullopt;
    return EvaluationResult{*held_out, *trained};
  }

  // Whether this evaluation is to have any.
  absl::StatusOr<bool> BeginVideos() {
    report::Enter(v1::ACTIVITY_SAVING);
    VT_RETURN_IF_ERROR(checkpointer_.Finish());
    report::Enter(v1::ACTIVITY_EVALUATING);
    VT_ASSIGN_OR_RETURN(const bool begun,
                        sampling_ ? sampling_->Begin(step_, context_.recipe.Generates()) : false);
    return context_.group.FromRankZero(int64_t{begun ? 1 : 0}) == 1;
  }

  std::optional<Generated> GenerateVideos() {
    return GenerateAll(context_.recipe, stepper_.sharder(), context_.group, context_.events,
                       [this] {
                         if (!EvaluationIsCancelled()) return false;
                         // At once, since the gathers that remain may outlast the time that a stop
                         // is given.
                         if (sampling_) sampling_->Abandon().IgnoreError();
                         return true;
                       });
  }

  absl::Status Save() {
    save_owed_ = false;
    if (std::exchange(saved_step_, step_) == step_) return absl::OkStatus();
    report::Enter(v1::ACTIVITY_SAVING);
    // Only one replica is saved, and a resumed run would copy its fault to all.
    if (train_.check_replicas_every() > 0)
      VT_RETURN_IF_ERROR(CheckReplicas(stepper_, context_.group));
    std::map<std::string, double> counters = inputs_.counters();
    counters["rollbacks"] = static_cast<double>(rollbacks_);
    counters[kLatestPosition] = static_cast<double>(latest_position_);
    return checkpointer_.Begin({.step = step_,
                                .data_position = feed_.position(),
                                .counters = std::move(counters),
                                .spec_yaml = spec::ToYaml(spec_),
                                .packing = planner_.StateAt(latest_position_)});
  }

  const TrainingContext& context_;
  const v1::JobSpec& spec_;
  checkpoint::RunFolder run_;
  const v1::JobSpec& pinned_spec_;
  const Catalogs& catalogs_;
  const dataset::Planner& planner_;
  RunInputs& inputs_;
  Feed feed_;
  v1::Train train_;  // With its length in steps.
  Stepper stepper_;
  Evaluator evaluator_;
  Tracer tracer_;
  std::optional<RunWriter> writer_;
  std::optional<SamplingRecord> sampling_;  // On rank 0, if there are videos.
  Checkpointer checkpointer_;               // After the writer, which its thread uses.
  int64_t step_ = 0;                        // Steps done.
  int64_t saved_step_ = 0;
  int64_t latest_position_ = 0;  // The planner's, of the latest step, or else of the first.
  // By part, so that one that trains on alternate steps cannot hide another's trouble.
  std::map<std::string, int64_t> skipped_in_a_row_;
  int64_t rollbacks_ = 0;
  bool save_owed_ = false;
  bool stopping_ = false;
};

}  // namespace

absl::Status Train(const TrainingContext& context) {
  VT_ASSIGN_OR_RETURN(const StartingPoint start, AgreeOnStart(context));
  RunInputs inputs(context);
  VT_RETURN_IF_ERROR(inputs.Open());
  VT_ASSIGN_OR_RETURN(const auto planner, PlanFrom(context.spec, start, inputs.batcher().inputs()));
  VT_RETURN_IF_ERROR(
      inputs.Prepare(start, *planner, WithSteps(context.spec.train(), *planner).steps()));
  report::Enter(v1::ACTIVITY_LOADING_WEIGHTS);
  VT_RETURN_IF_ERROR(
      LoadFrozenModels(context.recipe, context.group.device(), context.stop_requested));
  return Trainer(context, start, *planner, inputs).Run(start.checkpoint_step);
}

}  // namespace vtrain::engine
