// Drives Lance and its vision tower. In the working folder, it reads `request`, which is JSON with
// a `config`, and the safetensors files `weights` and `inputs`. It writes `result`, and prints
// JSON.
//   lance_probe pack: runs the request's `samples`, each a list of pieces, as one pack.
//   lance_probe tower: runs the tower on `pixels`.
//   lance_probe shapes: prints those of the model, and under `vit_model.` those of the `tower`.
//   lance_probe chat: prints the pieces of each of the `conversations`, by `tokenizer.json`.
#include <fstream>
#include <iostream>

#include "tests/support/must.h"
#include "worker/checkpoint/tensor_match.h"
#include "worker/engine/recipe.h"
#include "worker/models/lance/model.h"
#include "worker/models/lance/names.h"
#include "worker/models/qwen_vision/tower.h"
#include "worker/recipes/unified/layout.h"

namespace vtrain::recipes::unified {
namespace {

namespace lance = models::lance;
namespace qwen_vision = models::qwen_vision;
using checkpoint::NamedTensors;
using nlohmann::json;
using test::Must;

Grid GridOf(const json& sizes) { return {sizes.at(0), sizes.at(1), sizes.at(2)}; }

NamedTensors RunPack(const json& request) {
  lance::Model model(lance::Config::FromJson(request["config"]), request.value("detach", false));
  const auto [weights, fresh] =
      lance::Import(model.config(), Must(checkpoint::ReadSafetensors("weights")));
  CHECK_OK(checkpoint::CheckMatch(weights, engine::ShapesOf(model), fresh));
  const NamedTensors inputs = Must(checkpoint::ReadSafetensors("inputs"));
  for (const auto& [name, parameter, block] : model.Parameters()) {
    parameter->value =
        (weights.contains(name) ? weights : inputs).at(name).clone().requires_grad_();
  }
  Layout layout(model.config());
  for (const json& sample : request["samples"]) {
    std::vector<Piece> pieces;
    for (const json& one : sample)
      pieces.push_back({one["kind"], one["ids"], GridOf(one["grid"]), one["labels"]});
    layout.Add(pieces);
  }
  const data::Batch fields = layout.Fields();
  lance::Pack pack = PackOf(fields);
  pack.vision = inputs.at("vision");
  pack.latents = inputs.at("latents");
  pack.times = inputs.at("times");
  const at::Tensor hidden = model.Hidden(pack);
  const at::Tensor velocity = model.Velocity(hidden.index_select(0, pack.latent_at));
  const at::Tensor losses = model.TokenLosses(hidden.index_select(0, fields.at(kPredictedAt)),
                                              fields.at(kLabels), request["vocabulary"]);
  (losses.sum() + velocity.square().sum()).backward();
  NamedTensors result{{"positions", pack.positions},
                      {"hidden", hidden},
                      {"velocity", velocity},
                      {"losses", losses}};
  for (const auto& [name, parameter, block] : model.Parameters()) {
    const at::Tensor& gradient = parameter->value.grad();
    result["gradient/" + name] = gradient.defined() ? gradient : at::zeros(parameter->shape);
  }
  return result;
}

NamedTensors RunTower(const json& request) {
  qwen_vision::Tower tower(qwen_vision::Config::FromJson(request["config"]));
  const NamedTensors weights = qwen_vision::Import(Must(checkpoint::ReadSafetensors("weights")));
  CHECK_OK(checkpoint::CheckMatch(weights, engine::ShapesOf(tower)));
  for (const auto& [name, parameter, block] : tower.Parameters())
    parameter->value = weights.at(name);
  return {{"tokens", tower(Must(checkpoint::ReadSafetensors("inputs")).at("pixels"))}};
}

json Shapes(const json& request) {
  lance::Model model(lance::Config::FromJson(request["config"]));
  model.Add<qwen_vision::Tower>("vit_model", qwen_vision::Config::FromJson(request["tower"]));
  return engine::ShapesOf(model);
}

json Chat(const json& request) {
  const ChatTemplate chat = Must(ChatTemplate::Read("tokenizer.json"));
  json all;
  for (const json& one : request["conversations"]) {
    const auto grid = [&](const char* key) {
      return one.contains(key) ? std::optional(GridOf(one[key])) : std::nullopt;
    };
    Conversation conversation{one["system"], grid("vision"), grid("source"), one["text"],
                              grid("target")};
    if (one.contains("answer")) conversation.answer = one["answer"];
    json& pieces = all.emplace_back();
    for (const auto& [kind, ids, cells, labels] : chat.Lay(conversation)) {
      pieces.push_back({{"kind", kind},
                        {"ids", ids},
                        {"grid", {cells.frames, cells.rows, cells.columns}},
                        {"labels", labels}});
    }
  }
  return all;
}

}  // namespace
}  // namespace vtrain::recipes::unified

int main(int argc, char** argv) try {
  using namespace vtrain;
  using namespace recipes::unified;
  CHECK_EQ(argc, 2);
  const std::string verb = argv[1];
  const json request = json::parse(std::ifstream("request"));
  if (verb == "shapes" || verb == "chat") {
    std::cout << (verb == "chat" ? Chat(request) : Shapes(request));
    return 0;
  }
  const auto file = Must(FileSystem().Open("result", FileSystem::Mode::kReplace));
  CHECK_OK(
      checkpoint::WriteSafetensors(verb == "pack" ? RunPack(request) : RunTower(request), *file));
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
