#include "worker/dataset/index/job_survey.h"

#include <utility>

#include <absl/strings/match.h>

#include "common/file_system.h"
#include "common/path_roots.h"
#include "common/spec_fields.h"
#include "common/status.h"
#include "common/text.h"
#include "worker/dataset/index/held_out.h"
#include "worker/dataset/index/program_columns.h"

namespace vtrain::dataset {
namespace {

struct JobSource {
  std::string key;
  const v1::Source& source;
  int number;
  bool validation;
  Survey& survey;
};

std::vector<JobSource> SourcesOf(const v1::Data& data, bool only_validation, JobSurvey& job) {
  std::vector<JobSource> sources;
  const auto add = [&](std::string_view key, const auto& list, Survey& survey) {
    for (int i = 0; i < list.size(); ++i) {
      sources.push_back(
          {spec::IndexKey(key, i) + ".path", list[i], i, &survey == &job.validation, survey});
    }
  };
  if (!only_validation) add("data.train", data.train(), job.train);
  add("data.validation", data.validation(), job.validation);
  return sources;
}

absl::Status CheckExists(const std::string& path) {
  VT_RETURN_IF_ERROR(CheckAccess(path, Access::kRead));
  std::error_code error;
  if (std::filesystem::exists(path, error)) return absl::OkStatus();
  return error ? absl::ErrnoToStatus(error.value(), "cannot read " + path)
               : Invalid(path, " does not exist");
}

absl::Status CheckAnyUsable(const JobSource& one) {
  const auto [begin, end] = RangeOf(one.number, one.survey);
  for (int64_t i = begin; i < end; ++i) {
    if (one.survey.usable(i)) return absl::OkStatus();
  }
  return Invalid(one.key, ": no usable video among ", Counted(end - begin, "file"), "; ",
                 one.survey.Explain(begin, one.survey.problems.at(begin)));
}

// A column that only some samples lack is found when the workers start.
absl::Status CheckHasColumn(const JobSource& one, const ProgramColumn& column) {
  const auto [begin, end] = RangeOf(one.number, one.survey);
  for (int64_t i = begin; i < end; ++i) {
    const Sample sample = one.survey.samples[i];
    for (const auto& [name, text] : sample.fields) {
      if (absl::EqualsIgnoreCase(name, column.name)) return absl::OkStatus();
    }
  }
  return Invalid(one.key, ": has no column for the program's input ", Printable(column.name),
                 ", which is none of video, step, latents and text_embeddings", column.first_use);
}

void NoteHdr(Survey& survey) {
  int64_t count = 0, first = 0;
  for (int64_t i = 0; i < survey.size(); ++i) {
    if (survey.items[i].hdr && survey.usable(i) && count++ == 0) first = i;
  }
  if (count == 0) return;
  survey.notes.push_back(absl::StrCat("HDR is not tone-mapped, so colours look flat in ",
                                      Counted(count, "file"), count == 1 ? ": " : ", such as ",
                                      ValidUtf8(Describe(survey.samples[first]))));
}

// Takes the survey's storage, since a copy would double the memory of a large dataset.
Catalog CatalogOf(Survey survey, const std::vector<Role>& roles) {
  std::vector<bool> keep(survey.size());
  std::vector<std::string> left_out;
  size_t kept = 0;
  for (int64_t i = 0; i < survey.size(); ++i) {
    if (!survey.usable(i)) {
      left_out.push_back(survey.Explain(i, survey.problems[i]));
    } else if (roles[i] == Role::kInValidation) {
      left_out.push_back(survey.Explain(i, kHeldOutReason));
    } else if (roles[i] == Role::kTrain) {
      keep[i] = true;
      survey.items[kept++] = survey.items[i];
    }
  }
  survey.items.resize(kept);
  survey.samples.Filter(keep);
  Catalog catalog(std::move(survey.samples), std::move(survey.items));
  catalog.left_out = std::move(left_out);
  catalog.notes = std::move(survey.notes);
  return catalog;
}

}  // namespace

absl::StatusOr<JobSurvey> SurveyJob(const v1::JobSpec& spec, const SurveyOptions& options,
                                    const Surroundings& surroundings) {
  JobSurvey job;
  const std::vector<JobSource> sources = SourcesOf(spec.data(), options.only_validation, job);
  for (const JobSource& one : sources) {
    VT_RETURN_IF_ERROR(About(one.key, CheckExists(one.source.path())));
  }
  Surveyor surveyor(spec, surroundings);
  VT_ASSIGN_OR_RETURN(const std::vector<ProgramColumn> columns, ProgramColumns(spec));
  for (const JobSource& one : sources) {
    VT_RETURN_IF_ERROR(About(one.key, surveyor.List(one.source, one.number, one.survey)));
    for (const ProgramColumn& column : columns) job.refusal.Update(CheckHasColumn(one, column));
    if (!options.despite_refusal) VT_RETURN_IF_ERROR(job.refusal);
  }
  for (const JobSource& one : sources) {
    std::optional<Suitability> judge;
    if (options.whole_spec) judge.emplace(spec, one.validation);
    VT_RETURN_IF_ERROR(surveyor.Inspect(one.number, judge, one.survey));
    job.refusal.Update(CheckAnyUsable(one));
    if (!options.despite_refusal) VT_RETURN_IF_ERROR(job.refusal);
  }
  NoteHdr(job.train);
  NoteHdr(job.validation);
  if (const absl::Status cache = surveyor.cache_status(); !cache.ok()) {
    (options.only_validation ? job.validation : job.train)
        .notes.push_back(ValidUtf8(absl::StrCat("the index is not cached: ", cache.message(),
                                                "; set VT_INDEX_CACHE to a folder for it")));
  }
  job.roles.resize(job.train.size(), Role::kTrain);
  if (!options.only_validation) job.refusal.Update(HoldOut(spec, job));
  return job;
}

absl::StatusOr<Catalogs> MakeCatalogs(JobSurvey survey) {
  VT_RETURN_IF_ERROR(survey.refusal);
  Catalogs catalogs;
  const std::vector all(survey.validation.size(), Role::kTrain);
  catalogs.validation = CatalogOf(std::move(survey.validation), all);
  for (int64_t i = 0; i < survey.train.size(); ++i) {
    if (survey.roles[i] != Role::kSplitOff) continue;
    catalogs.validation.Add(survey.train.samples[i], survey.train.items[i]);
  }
  catalogs.train = CatalogOf(std::move(survey.train), survey.roles);
  return catalogs;
}

absl::StatusOr<std::unique_ptr<Planner>> PlanTraining(const v1::JobSpec& spec,
                                                      const Catalogs& catalogs) {
  return About("data.train", Planner::Create(spec, catalogs.train, /*count_tokens=*/nullptr));
}

}  // namespace vtrain::dataset
