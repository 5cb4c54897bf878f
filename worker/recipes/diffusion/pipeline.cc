#include "worker/recipes/diffusion/pipeline.h"

#include <optional>

#include <absl/strings/strip.h>
#include <google/protobuf/util/message_differencer.h>

#include "common/cancellation.h"
#include "common/spec_rules.h"
#include "worker/checkpoint/pretrained.h"
#include "worker/recipes/encoders/text_encoder.h"
#include "worker/recipes/shared/model_spec.h"

namespace vtrain::recipes::diffusion {
namespace {

using nlohmann::json;

constexpr const char* kKey = "diffusion.from";

std::optional<double> NumberOf(const json& config, const char* key) {
  if (!config.contains(key) || !config[key].is_number()) return std::nullopt;
  return config[key].get<double>();
}

struct Pipeline {
  // A component that is absent is listed as [null, null].
  bool Has(const char* component) const {
    return index.contains(component) && index[component].is_array() && !index[component].empty() &&
           !index[component][0].is_null();
  }
  std::string Folder(const char* component) const { return root + "/" + component; }

  std::string root;
  json index = json::object();
  json scheduler = json::object();
};

absl::StatusOr<Pipeline> ReadPipeline(const std::string& source) {
  Pipeline pipeline{std::string(absl::StripSuffix(source, "/"))};
  if (source.empty()) return pipeline;
  const auto read = [&](const char* name) -> absl::StatusOr<json> {
    VT_ASSIGN_OR_RETURN(const auto file, checkpoint::Locate(pipeline.root, name, Never));
    return checkpoint::ReadJsonObject(file);
  };
  const absl::StatusOr<json> index = read("model_index.json");
  if (absl::IsNotFound(index.status())) {
    return Invalid(index.status().message(),
                   "; name a diffusers pipeline, such as Wan's repositories that end in "
                   "-Diffusers, or set diffusion.denoiser and diffusion.encoders instead");
  }
  VT_ASSIGN_OR_RETURN(pipeline.index, index);
  if (pipeline.Has("scheduler")) {
    VT_ASSIGN_OR_RETURN(pipeline.scheduler, read("scheduler/scheduler_config.json"));
  }
  if (const auto steps = NumberOf(pipeline.scheduler, "num_train_timesteps");
      steps && *steps != 1000) {
    return Invalid("its scheduler has ", *steps, " training timesteps, not 1000");
  }
  return pipeline;
}

const char* DenoiserComponent(const v1::Diffusion& options) {
  return options.has_disco() ? "unet" : "transformer";
}

absl::StatusOr<Denoisers> ChooseDenoisers(const Pipeline& pipeline, const v1::Diffusion& options) {
  const std::optional<double> boundary = NumberOf(pipeline.index, "boundary_ratio");
  const bool two = pipeline.Has("transformer_2") && boundary.has_value();
  if (two && !options.has_expert()) {
    return Invalid(
        "diffusion.expert: is required, since the pipeline has two denoisers; set it to high_noise "
        "or low_noise");
  }
  if (!two && options.has_expert())
    return Invalid("diffusion.expert: the pipeline has only one denoiser");
  const char* only = DenoiserComponent(options);
  if (!two) return Denoisers{pipeline.Has(only) ? pipeline.Folder(only) : ""};
  const std::string high = pipeline.Folder("transformer"), low = pipeline.Folder("transformer_2");
  if (options.expert() == v1::EXPERT_HIGH_NOISE) return Denoisers{high, low, *boundary};
  return Denoisers{low, high, *boundary};
}

bool HasTokenizer(const std::string& text_encoder) {
  return !text_encoder.empty() &&
         FindTokenizer(checkpoint::SourceName::Parse(text_encoder).folder, Never).ok();
}

absl::Status FillModels(const Pipeline& pipeline, const Denoisers& denoisers,
                        v1::Diffusion& options) {
  v1::Encoders& encoders = *options.mutable_encoders();
  const bool reads_text = !options.has_disco();
  if (reads_text && encoders.tokenizer().empty() && pipeline.Has("tokenizer") &&
      !HasTokenizer(encoders.text().from())) {
    encoders.set_tokenizer(pipeline.Folder("tokenizer"));
  }
  const auto fill = [&](v1::Model& model, const char* component) {
    if (!model.from().empty()) return absl::OkStatus();
    if (!pipeline.Has(component)) return Invalid(kKey, ": the pipeline has no ", component);
    model.set_from(pipeline.Folder(component));
    return absl::OkStatus();
  };
  VT_RETURN_IF_ERROR(fill(*encoders.mutable_autoencoder(), "vae"));
  if (reads_text) VT_RETURN_IF_ERROR(fill(*encoders.mutable_text(), "text_encoder"));
  if (pipeline.Has("image_encoder") || !reads_text)
    VT_RETURN_IF_ERROR(fill(*encoders.mutable_image(), "image_encoder"));
  if (!options.denoiser().from().empty() || !options.denoiser().architecture().empty())
    return absl::OkStatus();
  if (denoisers.trained.empty())
    return Invalid(kKey, ": the pipeline has no ", DenoiserComponent(options));
  options.mutable_denoiser()->set_from(denoisers.trained);
  return absl::OkStatus();
}

bool IsDdpm(const json& scheduler) {
  const std::string prediction = TextOf(scheduler, "prediction_type");
  return prediction == "epsilon" || prediction == "v_prediction";
}

absl::Status FillDdpm(const json& scheduler, v1::Ddpm& ddpm) {
  if (!ddpm.has_prediction()) {
    ddpm.set_prediction(TextOf(scheduler, "prediction_type") == "v_prediction"
                            ? v1::PREDICTION_V
                            : v1::PREDICTION_NOISE);
  }
  if (!ddpm.has_beta_start())
    ddpm.set_beta_start(NumberOf(scheduler, "beta_start").value_or(0.00085));
  if (!ddpm.has_beta_end()) ddpm.set_beta_end(NumberOf(scheduler, "beta_end").value_or(0.012));
  if (ddpm.has_beta_schedule()) return absl::OkStatus();
  const std::string schedule = TextOf(scheduler, "beta_schedule");
  const bool usual = scheduler.value("trained_betas", json()).is_null() &&
                     scheduler.value("rescale_betas_zero_snr", json()) != true;
  if (!usual || (!schedule.empty() && schedule != "linear" && schedule != "scaled_linear")) {
    return Invalid(kKey,
                   ": its scheduler's betas are neither linear nor scaled_linear; set "
                   "diffusion.ddpm.beta_schedule to use one of those");
  }
  ddpm.set_beta_schedule(schedule == "linear" ? v1::BETA_SCHEDULE_LINEAR
                                              : v1::BETA_SCHEDULE_SCALED_LINEAR);
  return absl::OkStatus();
}

absl::Status FillFlow(const json& scheduler, double boundary, v1::Diffusion& options) {
  std::optional<double> shift = NumberOf(scheduler, "flow_shift");
  if (!shift) shift = NumberOf(scheduler, "shift");
  v1::Flow& flow = *options.mutable_flow();
  if (!flow.has_shift()) flow.set_shift(shift.value_or(1));
  if (!options.sampling().has_shift())
    options.mutable_sampling()->set_shift(shift.value_or(flow.shift()));
  const double least = options.expert() == v1::EXPERT_HIGH_NOISE ? boundary : 0;
  const double most = options.expert() == v1::EXPERT_LOW_NOISE ? boundary : 1;
  if (!flow.has_min_time()) flow.set_min_time(least);
  if (!flow.has_max_time()) flow.set_max_time(most);
  if (flow.min_time() < most && flow.max_time() > least) return absl::OkStatus();
  return Invalid("diffusion.flow: its times are none of this expert's, which are ", least, " to ",
                 most, ", where 1 is noise");
}

}  // namespace

absl::StatusOr<Denoisers> Complete(v1::JobSpec& spec, const v1::JobSpec* resumed) {
  v1::Diffusion& options = *spec.mutable_diffusion();
  const bool runs_other_expert = options.has_expert() && !options.sampling().prompts().empty();
  if (resumed != nullptr && !runs_other_expert &&
      google::protobuf::util::MessageDifferencer::Equals(options, resumed->diffusion())) {
    return Denoisers();
  }
  VT_ASSIGN_OR_RETURN(const Pipeline pipeline, About(kKey, ReadPipeline(options.from())));
  VT_ASSIGN_OR_RETURN(const Denoisers denoisers, ChooseDenoisers(pipeline, options));
  if (!options.from().empty()) VT_RETURN_IF_ERROR(FillModels(pipeline, denoisers, options));
  // Stable Diffusion 1's schedulers are older than the key that says so.
  const bool ddpm_pipeline = IsDdpm(pipeline.scheduler) || options.has_disco();
  if (options.has_ddpm() || (ddpm_pipeline && !options.has_flow())) {
    VT_RETURN_IF_ERROR(
        FillDdpm(ddpm_pipeline ? pipeline.scheduler : json::object(), *options.mutable_ddpm()));
  } else {
    VT_RETURN_IF_ERROR(
        FillFlow(ddpm_pipeline ? json::object() : pipeline.scheduler, denoisers.boundary, options));
  }
  if (options.has_lora() && !options.lora().has_alpha())
    options.mutable_lora()->set_alpha(options.lora().rank());
  // For the defaults and the checks of the sections that have only now appeared.
  VT_ASSIGN_OR_RETURN(spec, spec::Resolve(spec));
  return denoisers;
}

}  // namespace vtrain::recipes::diffusion
