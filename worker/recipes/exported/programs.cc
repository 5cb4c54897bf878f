#include "worker/recipes/exported/programs.h"

#include <algorithm>
#include <functional>

#include "common/spec_eval.h"
#include "common/status.h"
#include "common/text.h"
#include "worker/recipes/exported/validation.h"
#include "worker/recipes/shared/clip_sizes.h"

namespace vtrain::recipes::exported {
namespace {

constexpr const char* kEncodersKey = "exported.encoders";

Fields FieldsOf(const Encoders* encoders, const v1::Encoders& options) {
  Fields fields{{"video", VideoField()}};
  if (encoders != nullptr && encoders->has_autoencoder()) {
    Field& latents = fields["latents"];
    latents.shape = [encoders](const dataset::BatchShape& batch) -> std::vector<int64_t> {
      const std::vector<int64_t> one = encoders->latents()->Shape(batch.frames, batch.size);
      return {batch.clips, one[3], one[0], one[1], one[2]};
    };
    latents.take = [encoders](const data::Batch& batch, std::optional<RandomKey> key) {
      const Latents::Noise noise = [key](const at::Tensor& like) {
        return engine::Noise(like.sizes(), key->With("posterior"), like.options());
      };
      return encoders->Latent(batch, key ? noise : nullptr).permute({0, 4, 1, 2, 3}).contiguous();
    };
  }
  if (encoders != nullptr && encoders->has_text()) {
    Field& text = fields["text_embeddings"];
    text.shape = [encoders, tokens = options.text_tokens()](const dataset::BatchShape& batch) {
      return std::vector<int64_t>{batch.clips, tokens, encoders->text()->width()};
    };
    text.take = [encoders](const data::Batch& batch, auto) { return encoders->Text(batch); };
  }
  return fields;
}

absl::StatusOr<Programs::Bound> LoadBound(const std::string& file, const Fields& fields,
                                          const std::vector<dataset::BatchShape>& shapes) {
  Programs::Bound bound;
  VT_ASSIGN_OR_RETURN(bound.program, program::Program::Load(file));
  VT_ASSIGN_OR_RETURN(bound.inputs, Bindings::Create(bound.program->graph(), fields));
  for (const dataset::BatchShape& shape : shapes)
    VT_RETURN_IF_ERROR(bound.inputs->CheckShape(shape));
  return bound;
}

absl::Status AddColumns(const Bindings& inputs, std::vector<engine::Column>& columns) {
  for (const engine::Column& column : inputs.columns()) {
    const auto known = std::ranges::find(columns, column.name, &engine::Column::name);
    if (known == columns.end()) {
      columns.push_back(column);
    } else if (known->shape != column.shape || known->type != column.type) {
      return Invalid("exported.eval_program: its input ", Printable(column.name),
                     " has another type or shape than exported.program's");
    }
  }
  return absl::OkStatus();
}

absl::Status FindNeeds(const v1::Encoders& options, Programs& programs) {
  const auto taken = [&](const std::string& name) {
    return programs.training.inputs->Takes(name) ||
           (programs.evaluation.inputs && programs.evaluation.inputs->Takes(name));
  };
  if (options.has_autoencoder() && !taken("latents")) {
    return Invalid(kEncodersKey, ".autoencoder: has no effect, since no input is named latents");
  }
  if (options.has_text() && !taken("text_embeddings")) {
    return Invalid(kEncodersKey, ".text: has no effect, since no input is named text_embeddings");
  }
  if (programs.encoders) programs.needs = programs.encoders->Needs();
  programs.needs.video |= taken("video");
  for (const Programs::Bound* bound : {&programs.training, &programs.evaluation}) {
    if (bound->inputs) VT_RETURN_IF_ERROR(AddColumns(*bound->inputs, programs.needs.columns));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Programs> Programs::Load(v1::JobSpec& spec, const v1::JobSpec* resumed) {
  v1::Exported& options = *spec.mutable_exported();
  Programs programs;
  if (options.encoders().has_image()) {
    return Invalid(kEncodersKey, ".image: no input of a program takes its embedding");
  }
  if (options.has_encoders()) {
    if (!options.encoders().has_autoencoder() && !options.encoders().has_text()) {
      return Invalid(kEncodersKey, ": needs 'autoencoder' or 'text'");
    }
    const bool had = resumed != nullptr && resumed->exported().has_encoders();
    VT_ASSIGN_OR_RETURN(programs.encoders,
                        Encoders::Create(*options.mutable_encoders(),
                                         had ? &resumed->exported().encoders() : nullptr,
                                         kEncodersKey, spec.train().precision()));
  }
  if (programs.encoders && programs.encoders->has_autoencoder()) {
    const auto [time, space, shortest] = programs.encoders->latents()->compression();
    const SizeRule rule{shortest, time, space, space};
    VT_RETURN_IF_ERROR(CheckClipSizes(spec, std::bind_front(&SizeRule::Check, rule)));
  }
  const Fields fields = FieldsOf(programs.encoders.get(), options.encoders());
  VT_ASSIGN_OR_RETURN(const auto shapes, dataset::BatchShapes(spec));
  VT_ASSIGN_OR_RETURN(programs.training,
                      About("exported.program", LoadBound(options.program(), fields, shapes)));
  if (!options.eval_program().empty()) {
    constexpr const char* kKey = "exported.eval_program";
    const v1::Clip clip = spec::HeldOutClip(spec);
    std::vector<dataset::BatchShape> scored{{"", 1, clip.frames(), {clip.height(), clip.width()}}};
    for (const dataset::BatchShape& shape : shapes) {
      if (spec.eval().train_clips() > 0)
        scored.push_back({shape.name, 1, shape.frames, shape.size});
    }
    VT_ASSIGN_OR_RETURN(programs.evaluation,
                        About(kKey, LoadBound(options.eval_program(), fields, scored)));
    VT_RETURN_IF_ERROR(About(kKey, CheckSameModule(programs.training.program->graph(),
                                                   programs.evaluation.program->graph())));
  }
  VT_RETURN_IF_ERROR(FindNeeds(options.encoders(), programs));
  return programs;
}

}  // namespace vtrain::recipes::exported
