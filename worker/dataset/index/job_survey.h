// Surveys all of a job's data, and decides what is trained on and what is held out.
#pragma once

#include <memory>
#include <vector>

#include <absl/status/statusor.h>

#include "vtrain/v1/job_spec.pb.h"
#include "worker/dataset/catalog.h"
#include "worker/dataset/index/survey.h"
#include "worker/dataset/plan/planner.h"

namespace vtrain::dataset {

// What becomes of a usable sample of `data.train`.
enum class Role : uint8_t {
  kTrain,
  kSplitOff,      // By `data.validation_split`.
  kInValidation,  // `data.validation` has it too.
};

struct JobSurvey {
  Survey train;
  std::vector<Role> roles;  // For each sample of `train`.
  Survey validation;
  // Why the job cannot run on this data.
  absl::Status refusal;
};

struct SurveyOptions {
  bool only_validation = false;
  // Goes on after a source without a usable file, so that a report is whole.
  bool despite_refusal = false;
  // False if the spec has nothing but `data.train`, so that every readable file is usable.
  bool whole_spec = true;
};

// Errors and refusals start with the key at fault. Those that are quick to find come first.
absl::StatusOr<JobSurvey> SurveyJob(const v1::JobSpec& spec, const SurveyOptions& options,
                                    const Surroundings& surroundings);

struct Catalogs {
  Catalog train;
  Catalog validation;
};

// Fails with the survey's refusal.
absl::StatusOr<Catalogs> MakeCatalogs(JobSurvey survey);

// The catalogs must outlive it.
absl::StatusOr<std::unique_ptr<Planner>> PlanTraining(const v1::JobSpec& spec,
                                                      const Catalogs& catalogs);

}  // namespace vtrain::dataset
