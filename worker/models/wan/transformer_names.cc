#include "worker/models/wan/transformer_names.h"

#include <array>
#include <span>

namespace vtrain::models::wan {
namespace {

struct Spellings {
  std::string_view diffusers, vendor;
};
using Side = std::string_view Spellings::*;

constexpr auto kOutsideBlocks = std::to_array<Spellings>({
    {"condition_embedder.time_embedder.linear_1", "time_embedding.0"},
    {"condition_embedder.time_embedder.linear_2", "time_embedding.2"},
    {"condition_embedder.time_proj", "time_projection.1"},
    {"condition_embedder.text_embedder.linear_1", "text_embedding.0"},
    {"condition_embedder.text_embedder.linear_2", "text_embedding.2"},
    {"condition_embedder.image_embedder.norm1", "img_emb.proj.0"},
    {"condition_embedder.image_embedder.ff.net.0.proj", "img_emb.proj.1"},
    {"condition_embedder.image_embedder.ff.net.2", "img_emb.proj.3"},
    {"condition_embedder.image_embedder.norm2", "img_emb.proj.4"},
    {"scale_shift_table", "head.modulation"},
    {"proj_out", "head.head"},
});
// The two swap norm2 and norm3, of which only the one before cross-attention has parameters.
constexpr auto kInBlock = std::to_array<Spellings>({
    {"attn1", "self_attn"},
    {"attn2", "cross_attn"},
    {"norm2", "norm3"},
    {"ffn.net.0.proj", "ffn.0"},
    {"ffn.net.2", "ffn.2"},
    {"scale_shift_table", "modulation"},
});
constexpr auto kInAttention = std::to_array<Spellings>({
    {"to_q", "q"},
    {"to_k", "k"},
    {"to_v", "v"},
    {"to_out.0", "o"},
    {"add_k_proj", "k_img"},
    {"add_v_proj", "v_img"},
    {"norm_added_k", "norm_k_img"},
});

std::string Respelled(std::string_view rest, Side from, Side to) {
  std::string done;
  const auto respell_next = [&](std::span<const Spellings> table) {
    for (const Spellings& entry : table) {
      const size_t size = (entry.*from).size();
      if (!rest.starts_with(entry.*from) || (rest.size() > size && rest[size] != '.')) continue;
      done += entry.*to;
      done += rest.substr(size, 1);
      rest.remove_prefix(rest.size() > size ? size + 1 : size);
      return;
    }
  };
  constexpr std::string_view kBlocks = "blocks.";
  if (rest.starts_with(kBlocks)) {
    done = rest.substr(0, rest.find('.', kBlocks.size()) + 1);
    rest.remove_prefix(done.size());
    respell_next(kInBlock);
    respell_next(kInAttention);
  } else {
    respell_next(kOutsideBlocks);
  }
  return done.append(rest);
}

}  // namespace

std::string VendorTransformerName(std::string_view name) {
  return Respelled(name, &Spellings::diffusers, &Spellings::vendor);
}

std::string DiffusersTransformerName(std::string_view name) {
  return Respelled(name, &Spellings::vendor, &Spellings::diffusers);
}

}  // namespace vtrain::models::wan
