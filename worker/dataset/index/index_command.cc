#include "worker/dataset/index/index_command.h"

#include <utility>

#include "common/file_system.h"
#include "common/status.h"
#include "worker/dataset/index/job_survey.h"

namespace vtrain::dataset {
namespace {

absl::Status Save(const Catalog& catalog, const std::filesystem::path& path) {
  if (catalog.items().empty()) return absl::OkStatus();
  FileSystem disk;
  const std::filesystem::path draft = path.string() + ".part";
  VT_RETURN_IF_ERROR(disk.EnsureFolder(path.parent_path()));
  VT_ASSIGN_OR_RETURN(const auto file, disk.Open(draft, FileSystem::Mode::kReplace));
  VT_RETURN_IF_ERROR(catalog.Write(*file));
  VT_RETURN_IF_ERROR(file->Sync());
  return disk.Publish(draft, path);
}

}  // namespace

absl::Status Index(const v1::JobSpec& spec, const IndexRequest& request,
                   const Surroundings& surroundings) {
  VT_ASSIGN_OR_RETURN(JobSurvey survey,
                      SurveyJob(spec, {.only_validation = request.only_validation}, surroundings));
  VT_ASSIGN_OR_RETURN(const Catalogs catalogs, MakeCatalogs(std::move(survey)));
  if (!request.only_validation) {
    VT_RETURN_IF_ERROR(PlanTraining(spec, catalogs).status());
  }
  if (request.into.empty()) return absl::OkStatus();
  VT_RETURN_IF_ERROR(About("output", Save(catalogs.train, request.into / "index.json")));
  return About("output", Save(catalogs.validation, request.into / "validation-index.json"));
}

}  // namespace vtrain::dataset
