#include "client/vtctl/verbs.h"

namespace vtrain::vtctl {

void AddDataVerbs(const Verbs& verbs, Grammar& grammar) {
  Arguments& arguments = grammar.arguments;
  CLI::App& job =
      verbs.Add({"check",
                 "Check a job on this machine, try its largest shape, and estimate its memory",
                 {"job.yaml", "job.yaml --quick --set train.parallel=fsdp"}},
                Locally(Check));
  job.add_flag("--quick", arguments.quick, "Take no step, and so measure no activations");

  const Verbs data(grammar,
                   verbs.Add({"data",
                              "Check a dataset, or see its clips, before training on it",
                              {"check videos", "preview job.yaml"}}),
                   "COMMANDS");
  CLI::App& check = data.Add(
      {"check",
       "Look at every file of a dataset or a job; exit 0 if there is something to train on",
       {"videos --format json", "metadata.csv --set caption_column=prompt --strict",
        "job.yaml --set data.fps=16"}},
      Locally(CheckData));
  check.add_option("PATH", arguments.spec_file, "A folder, manifest, tar or video, or a job spec")
      ->type_name(kFileType)
      ->required();
  check.add_flag("--strict", arguments.strict, "Exit 1 if any file has a problem");

  CLI::App& preview = data.Add({"preview",
                                "Write a job's first clips exactly as the model will see them",
                                {"job.yaml", "job.yaml crops --clips 32 --set data.crop=random"}},
                               Locally(PreviewData));
  for (CLI::App* verb : {&job, &preview}) {
    verb->add_option("SPEC", arguments.spec_file, "The job spec, in YAML or JSON")
        ->type_name(kFileType)
        ->required();
  }
  preview.add_option("FOLDER", arguments.preview_folder, "A new or empty folder")
      ->type_name(kFileType)
      ->capture_default_str();
  preview.add_option("--clips", arguments.clips, "How many")
      ->check(CLI::Range(1, 10000))
      ->capture_default_str();

  for (const auto& [verb, help] :
       {std::pair{&check, "Override a value of the spec, or say how to read the dataset"},
        {&job, "Override one value, as in data.batch_size=4"},
        {&preview, "Override one value, as in data.fps=16"}}) {
    verb->add_option("--set", arguments.overrides, help)
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
  }
}

}  // namespace vtrain::vtctl
