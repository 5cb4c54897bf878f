// model_bench FOLDER: builds the model that FOLDER/job.json names, and writes its first weights to
// weights.pt. For each line of standard input, it then takes a training step on inputs.pt, and
// prints its seconds, its loss and the peak of its GPU memory. It has the engine's sharder and
// optimiser but nothing that needs Protobuf, so it also builds against pip's PyTorch.
#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>

#include <c10/core/CachingDeviceAllocator.h>
#include <torch/csrc/distributed/c10d/HashStore.hpp>
#include <torch/serialize.h>

#include "worker/kernels/tuning.h"
#include "worker/models/lance/layer.h"
#include "worker/models/lance/model.h"
#include "worker/models/registry.h"
#include "worker/models/unet/sd_unet.h"
#include "worker/optim/adamw.h"
#include "worker/parallel/recompute.h"
#include "worker/parallel/sharder.h"

namespace vtrain {
namespace {

using nlohmann::json;
using Inputs = std::map<std::string, at::Tensor>;

struct Workload {
  std::unique_ptr<nn::Module> module;
  // Without one, a step is only the update, and the gradient is the first weights.
  std::function<at::Tensor(const Inputs&)> loss;
};

template <typename Model, typename Loss>
Workload Train(std::unique_ptr<Model> model, const Loss& loss) {
  const Model& network = *model;
  return {std::move(model), [&network, loss](const Inputs& in) { return loss(network, in); }};
}

at::Tensor SquaredError(const at::Tensor& prediction, const Inputs& in) {
  return (prediction.to(at::kFloat) - in.at("target")).square().mean();
}

at::Tensor AutoencoderLoss(const models::VideoAutoencoder& model, const Inputs& in) {
  const at::Tensor& video = in.at("video");
  at::Tensor latent = model.Encode(video).to(at::kFloat);
  at::Tensor divergence = at::zeros({}, latent.options());
  if (model.variational()) {
    const nn::Tensors moments = latent.chunk(2, -1);
    divergence = (moments[0].square() + moments[1].exp() - 1 - moments[1]).mean() / 2;
    latent = moments[0] + (moments[1] / 2).exp() * in.at("noise");
  }
  return (model.Decode(latent.to(video.scalar_type())).to(at::kFloat) - video).abs().mean() +
         1e-3 * divergence;
}

at::Tensor UnifiedLoss(const models::lance::Model& model, const Inputs& in) {
  const at::Tensor hidden =
      model.Hidden({models::lance::SpansOf(in.at("spans")), in.at("positions"), in.at("text_at"),
                    in.at("token_ids"), in.at("vision_at"), in.at("vision"), in.at("latent_at"),
                    in.at("latents"), in.at("times"), in.at("cells")});
  return SquaredError(model.Velocity(hidden.index_select(0, in.at("latent_at"))), in) +
         model
             .TokenLosses(hidden.index_select(0, in.at("predicted_at")), in.at("labels"),
                          model.config().vocab_size)
             .mean();
}

Workload Create(const std::string& name, const json& config) {
  if (name == "tensors") {
    auto module = std::make_unique<nn::Module>();
    for (int i = 0; i < config["count"]; ++i)
      module->AddParameter(nn::Indexed("tensors", i), {.shape = {config["size"]}, .spread = 1});
    return {std::move(module)};
  }
  if (name == "lance")
    return Train(std::make_unique<models::lance::Model>(models::lance::Config::FromJson(config)),
                 UnifiedLoss);
  if (name == "sd_unet") {
    return Train(
        std::make_unique<models::unet::SdUnet>(models::unet::SdUnetConfig::FromJson(config)),
        [](const auto& unet, const Inputs& in) {
          return SquaredError(unet.Predict({in.at("latent"), in.at("timesteps"), in.at("text")}),
                              in);
        });
  }
  if (name != "wan_transformer")
    return Train(models::AutoencoderNamed(name).create(config), AutoencoderLoss);
  return Train(models::DenoiserNamed(name).create(config), [](const auto& denoiser,
                                                              const Inputs& in) {
    return SquaredError(denoiser.Predict({in.at("latent"), in.at("timesteps"), in.at("text")}), in);
  });
}

void AddLora(nn::Module& module, int64_t rank) {
  for (const nn::NamedParameter& named : module.Parameters())
    named.parameter->frozen = named.parameter->fixed = true;
  for (const auto& [name, layer] : module.Descendants()) {
    auto* linear = dynamic_cast<nn::Linear*>(layer);
    if (linear != nullptr && name.starts_with("blocks.")) linear->AddAdapter(rank, 1);
  }
}

void Initialize(parallel::ShardedModule& placed, const std::filesystem::path& file) {
  // As pairs, because torch.load refuses the type tag of a dictionary.
  std::vector<c10::IValue> weights;
  const auto fill = [&](const auto& slices, const at::Tensor& flat) {
    for (const parallel::ShardedModule::Slice& slice : slices) {
      const at::Tensor value = nn::InitialValue(slice.named, RandomKey(1));
      slice.In(flat).copy_(value.flatten());
      weights.emplace_back(std::tuple(slice.named.name, value));
    }
  };
  fill(placed.slices(), placed.master());
  fill(placed.fixed_slices(), placed.fixed());
  placed.Invalidate();
  const std::vector<char> bytes = torch::pickle_save(c10::ivalue::Tuple::create(weights));
  std::ofstream(file, std::ios::binary).write(bytes.data(), std::ssize(bytes));
}

Inputs ReadInputs(const std::filesystem::path& file, at::Device device) {
  std::ifstream stream(file, std::ios::binary);
  Inputs inputs;
  for (const auto& entry :
       torch::pickle_load({std::istreambuf_iterator(stream), {}}).toGenericDict()) {
    const std::string& name = entry.key().toStringRef();
    inputs[name] = entry.value().toTensor().to(name == "spans" ? at::kCPU : device);
  }
  return inputs;
}

void Serve(const std::filesystem::path& folder) {
  const json job = json::parse(std::ifstream(folder / "job.json"));
  const at::Device device(job["device"].get<std::string>());
  kernels::TuneForTraining(job["threads"]);
  at::globalContext().setAllowTF32CuDNN(false);
  at::globalContext().setBenchmarkCuDNN(true);  // As with `train.autotune`.
  std::cout << std::ifstream("/proc/self/status").rdbuf() << std::flush;
  const Workload workload = Create(job["architecture"], job["config"]);
  if (job["lora_rank"] > 0) AddLora(*workload.module, job["lora_rank"]);
  for (const auto& [name, block] : workload.module->Blocks()) {
    if (job["recompute"]) parallel::Recompute(*block);
  }
  const auto group =
      parallel::Group::Connect({.store = c10::make_intrusive<c10d::HashStore>()}, device);
  parallel::Sharder sharder(
      group, {.compute_type = job["precision"] == "bf16" ? at::kBFloat16 : at::kFloat});
  parallel::ShardedModule& placed = sharder.Place(*workload.module);
  Initialize(placed, folder / "weights.pt");
  const Inputs inputs = ReadInputs(folder / "inputs.pt", device);
  const at::Tensor &master = placed.master(), &gradients = placed.gradients();
  const optim::AdamW adamw(master, gradients, {{0, master.numel()}}, {});
  const at::Tensor average = workload.loss ? at::Tensor() : master.clone();
  if (!workload.loss) gradients.copy_(master);
  std::cout << "ready\n" << std::flush;

  int64_t update = 0;
  for (std::string line; std::getline(std::cin, line);) {
    const auto start = std::chrono::steady_clock::now();
    at::Tensor loss = workload.loss ? at::Tensor() : average[0];
    if (workload.loss) {
      gradients.zero_();
      sharder.Begin();
      loss = workload.loss(inputs);
      sharder.Backward(loss, placed, /*last_pass_of_step=*/true);
      sharder.End();
    }
    const double factor =
        optim::ClippingFactor(std::sqrt(optim::SquaredNorm(gradients).item<double>()), 1);
    adamw.Update(++update, job["lr"], factor, {average, 0.1});
    placed.Invalidate();
    const auto value = loss.item<double>();
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    const int64_t peak = device.is_cpu() ? 0
                                         : c10::getDeviceAllocator(at::kCUDA)
                                               ->getDeviceStats(device.index())
                                               .allocated_bytes[0]
                                               .peak;
    std::cout << "step " << took.count() << " " << value << " " << peak << "\n" << std::flush;
  }
  group.Close();
}

}  // namespace
}  // namespace vtrain

int main(int argc, char** argv) try {
  TORCH_CHECK(argc == 2, "usage: model_bench FOLDER");
  vtrain::Serve(argv[1]);
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
