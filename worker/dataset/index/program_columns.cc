#include "worker/dataset/index/program_columns.h"

#include "common/spec_exported.h"
#include "common/status.h"
#include "worker/checkpoint/mapped_file.h"
#include "worker/program/archive/reader.h"
#include "worker/program/archive/shapes.h"

namespace vtrain::dataset {

absl::StatusOr<std::vector<ProgramColumn>> ProgramColumns(const v1::JobSpec& spec) {
  std::vector<ProgramColumn> columns;
  for (const auto& [key, path] : {std::pair{"exported.program", spec.exported().program()},
                                  {"exported.eval_program", spec.exported().eval_program()}}) {
    if (path.empty()) continue;
    VT_ASSIGN_OR_RETURN(const auto file, About(key, checkpoint::MappedFile::Open(path)));
    VT_ASSIGN_OR_RETURN(const program::Graph graph, About(key, program::ReadGraph(file.view())));
    for (const program::ValueId input : graph.inputs) {
      const std::string& name = graph.values[input].name;
      if (spec::IsColumnInput(name)) columns.push_back({name, program::FirstUse(graph, input)});
    }
  }
  return columns;
}

}  // namespace vtrain::dataset
