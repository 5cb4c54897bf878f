#include "worker/models/clip/open_clip.h"

#include <algorithm>
#include <array>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "worker/models/config_reader.h"

namespace vtrain::models::clip {
namespace {

using NamedTensors = std::map<std::string, at::Tensor>;

// One of OpenCLIP's tensors, and the one or three that transformers keeps it in.
struct Pairing {
  std::string open;
  std::vector<std::string> parts;
  bool transposed = false;
};

struct LayerList {
  const char *open, *own;
};
constexpr std::array kLayerLists{
    LayerList{"transformer.resblocks.", "text_model.encoder.layers."},
    LayerList{"visual.transformer.resblocks.", "vision_model.encoder.layers."}};

void AddAffine(const std::string& open, const std::string& own, std::vector<Pairing>& all) {
  for (const char* leaf : {".weight", ".bias"}) all.push_back({open + leaf, {own + leaf}});
}

void AddLayer(const std::string& open, const std::string& own, std::vector<Pairing>& all) {
  AddAffine(open + ".ln_1", own + ".layer_norm1", all);
  AddAffine(open + ".ln_2", own + ".layer_norm2", all);
  AddAffine(open + ".attn.out_proj", own + ".self_attn.out_proj", all);
  AddAffine(open + ".mlp.c_fc", own + ".mlp.fc1", all);
  AddAffine(open + ".mlp.c_proj", own + ".mlp.fc2", all);
  for (const char* leaf : {"weight", "bias"}) {
    all.push_back({open + ".attn.in_proj_" + leaf,
                   {own + ".self_attn.q_proj." + leaf, own + ".self_attn.k_proj." + leaf,
                    own + ".self_attn.v_proj." + leaf}});
  }
}

// For the layers that `tensors` has, in either spelling.
std::vector<Pairing> Pairings(const NamedTensors& tensors) {
  std::vector<Pairing> all{
      {"token_embedding.weight", {"text_model.embeddings.token_embedding.weight"}},
      {"positional_embedding", {"text_model.embeddings.position_embedding.weight"}},
      {"text_projection", {"text_projection.weight"}, true},
      {"visual.conv1.weight", {"vision_model.embeddings.patch_embedding.weight"}},
      {"visual.class_embedding", {"vision_model.embeddings.class_embedding"}},
      {"visual.positional_embedding", {"vision_model.embeddings.position_embedding.weight"}},
      {"visual.proj", {"visual_projection.weight"}, true}};
  AddAffine("ln_final", "text_model.final_layer_norm", all);
  AddAffine("visual.ln_pre", "vision_model.pre_layrnorm", all);
  AddAffine("visual.ln_post", "vision_model.post_layernorm", all);
  for (const LayerList& list : kLayerLists) {
    std::set<std::string> numbers;
    for (const auto& [name, tensor] : tensors) {
      for (const std::string_view start : {list.open, list.own}) {
        if (!name.starts_with(start)) continue;
        numbers.insert(name.substr(start.size(), name.find('.', start.size()) - start.size()));
      }
    }
    for (const std::string& number : numbers) AddLayer(list.open + number, list.own + number, all);
  }
  return all;
}

at::Tensor Transposed(const std::string& name, const at::Tensor& matrix) {
  Require(matrix.dim() == 2, name, "is not a matrix");
  return matrix.t().contiguous();
}

}  // namespace

NamedTensors FromOpenClip(NamedTensors tensors) {
  tensors.erase("attn_mask");  // The causal mask, which some releases saved.
  const auto has = [&](const std::string& name) { return tensors.contains(name); };
  for (const auto& [open, parts, transposed] : Pairings(tensors)) {
    if (!has(open) || std::ranges::any_of(parts, has)) continue;
    const at::Tensor whole = tensors.extract(open).mapped();
    if (parts.size() == 1) {
      tensors[parts[0]] = transposed ? Transposed(open, whole) : whole;
      continue;
    }
    Require(whole.dim() > 0 && whole.size(0) % 3 == 0, open,
            "does not split into a query, a key and a value");
    const std::vector<at::Tensor> thirds = whole.tensor_split(3);
    for (size_t i = 0; i < parts.size(); ++i) tensors[parts[i]] = thirds[i];
  }
  return tensors;
}

NamedTensors ToOpenClip(NamedTensors tensors) {
  tensors.erase("text_model.embeddings.position_ids");
  tensors.erase("vision_model.embeddings.position_ids");
  const auto has = [&](const std::string& name) { return tensors.contains(name); };
  for (const auto& [open, parts, transposed] : Pairings(tensors)) {
    if (has(open) || !std::ranges::all_of(parts, has)) continue;
    std::vector<at::Tensor> values;
    values.reserve(parts.size());
    for (const std::string& part : parts) values.push_back(tensors.extract(part).mapped());
    const at::Tensor whole = values.size() == 1 ? values[0] : at::cat(values);
    tensors[open] = transposed ? Transposed(parts[0], whole) : whole;
  }
  return tensors;
}

}  // namespace vtrain::models::clip
