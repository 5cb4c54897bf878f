#include "worker/kernels/onednn_conv.h"

#include <map>
#include <unordered_map>
#include <utility>
#include <vector>

#include <ATen/Parallel.h>

namespace vtrain::kernels {
namespace {

using Dims = dnnl::memory::dims;
using Layout = dnnl::memory::format_tag;

constexpr auto kFloat = dnnl::memory::data_type::f32;
constexpr auto kDirect = dnnl::algorithm::convolution_direct;
constexpr size_t kMaxPlans = 1024;

const dnnl::engine& Engine() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

// Scratch memory comes from LibTorch's allocator, so that idle primitives hold none.
dnnl::primitive_attr Attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

dnnl::memory::desc ChannelsLast(const Dims& shape) {
  return {{shape[0], shape[4], shape[1], shape[2], shape[3]}, kFloat, Layout::ndhwc};
}

at::Tensor Allocate(const Dims& shape) { return at::empty(shape, at::device(at::kCPU)); }

// A tensor as oneDNN sees it.
struct Buffer {
  Buffer(const dnnl::memory::desc& layout, at::Tensor storage)
      : tensor(std::move(storage)), memory(layout, Engine(), tensor.data_ptr()) {}
  explicit Buffer(const dnnl::memory::desc& layout)
      : Buffer(layout, Allocate({static_cast<int64_t>(layout.get_size() / sizeof(float) + 1)})) {}

  at::Tensor tensor;
  dnnl::memory memory;
};

void Execute(const dnnl::primitive& primitive, const std::unordered_map<int, dnnl::memory>& args) {
  dnnl::stream stream(Engine());
  primitive.execute(stream, args);
  stream.wait();
}

void Reorder(const Buffer& from, const Buffer& to) {
  Execute(dnnl::reorder(from.memory, to.memory),
          {{DNNL_ARG_FROM, from.memory}, {DNNL_ARG_TO, to.memory}});
}

}  // namespace

OneDnnConv& OneDnnConv::For(at::IntArrayRef input, at::IntArrayRef weight,
                            const ConvGeometry& geometry) {
  thread_local std::map<std::vector<int64_t>, OneDnnConv> plans;
  std::vector<int64_t> key{at::get_num_threads()};
  for (const at::IntArrayRef part : std::initializer_list<at::IntArrayRef>{
           input, weight, geometry.stride, geometry.pad_before, geometry.pad_after}) {
    key.insert(key.end(), part.begin(), part.end());
  }
  if (plans.size() >= kMaxPlans && !plans.contains(key)) plans.clear();
  return plans.try_emplace(key, input, weight, geometry).first->second;
}

OneDnnConv::OneDnnConv(at::IntArrayRef input, at::IntArrayRef weight, const ConvGeometry& geometry)
    : input_shape_(input.vec()),
      weight_shape_(weight.vec()),
      output_shape_{input[0], geometry.OutputSize(0, input[1], weight[2]),
                    geometry.OutputSize(1, input[2], weight[3]),
                    geometry.OutputSize(2, input[3], weight[4]), weight[0]},
      stride_(geometry.stride.begin(), geometry.stride.end()),
      pad_before_(geometry.pad_before.begin(), geometry.pad_before.end()),
      pad_after_(geometry.pad_after.begin(), geometry.pad_after.end()),
      input_(ChannelsLast(input_shape_)),
      output_(ChannelsLast(output_shape_)),
      bias_({weight[0]}, kFloat, Layout::x),
      plain_weight_(weight_shape_, kFloat, Layout::oidhw),
      any_weight_(weight_shape_, kFloat, Layout::any),
      forward_description_(Engine(), dnnl::prop_kind::forward_training, kDirect, input_,
                           any_weight_, bias_, output_, stride_, pad_before_, pad_after_,
                           Attributes()) {}

at::Tensor OneDnnConv::Forward(const at::Tensor& x, const at::Tensor& weight,
                               const at::Tensor& bias) {
  if (!forward_) forward_.emplace(forward_description_);
  const Buffer packed(forward_->description.weights_desc());
  Reorder({plain_weight_, weight}, packed);
  const Buffer scratch(forward_->description.scratchpad_desc());
  const Buffer y(output_, Allocate(output_shape_));
  Execute(forward_->run, {{DNNL_ARG_SRC, Buffer(input_, x).memory},
                          {DNNL_ARG_WEIGHTS, packed.memory},
                          {DNNL_ARG_BIAS, Buffer(bias_, bias).memory},
                          {DNNL_ARG_DST, y.memory},
                          {DNNL_ARG_SCRATCHPAD, scratch.memory}});
  return y.tensor;
}

at::Tensor OneDnnConv::InputGradient(const at::Tensor& grad, const at::Tensor& weight) {
  if (!backward_data_) {
    backward_data_.emplace(dnnl::convolution_backward_data::primitive_desc(
        Engine(), kDirect, input_, any_weight_, output_, stride_, pad_before_, pad_after_,
        forward_description_, Attributes()));
  }
  const Buffer packed(backward_data_->description.weights_desc());
  Reorder({plain_weight_, weight}, packed);
  const Buffer scratch(backward_data_->description.scratchpad_desc());
  const Buffer grad_x(input_, Allocate(input_shape_));
  Execute(backward_data_->run, {{DNNL_ARG_DIFF_DST, Buffer(output_, grad).memory},
                                {DNNL_ARG_WEIGHTS, packed.memory},
                                {DNNL_ARG_DIFF_SRC, grad_x.memory},
                                {DNNL_ARG_SCRATCHPAD, scratch.memory}});
  return grad_x.tensor;
}

}  // namespace vtrain::kernels
