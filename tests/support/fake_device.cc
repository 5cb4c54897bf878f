#include "tests/support/fake_device.h"

#include <chrono>
#include <set>
#include <string>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_as_complex_native.h>
#include <ATen/ops/view_as_real_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/impl/alloc_cpu.h>
#include <torch/library.h>

namespace vtrain::test {
namespace {

constexpr auto kType = c10::DeviceType::PrivateUse1;
constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::PrivateUse1);

thread_local int64_t host_reads = 0;
// The fallback's own copies stand for work on the device.
thread_local bool in_fallback = false;

struct Allocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    void* data = c10::alloc_cpu(bytes);
    return {data, data, &c10::free_cpu, at::Device(kType, 0)};
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};
Allocator allocator;

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }
  const at::Generator& getDefaultGenerator(c10::DeviceIndex /*index*/) const override {
    return at::detail::getDefaultCPUGenerator();
  }
};

struct Guard final : c10::impl::NoOpDeviceGuardImpl<kType> {
  at::Device exchangeDevice(at::Device /*device*/) const override { return getDevice(); }
  at::Device getDevice() const override { return {kType, 0}; }
  c10::Stream getStream(at::Device /*device*/) const noexcept override {
    return c10::Stream(c10::Stream::DEFAULT, at::Device(kType, 0));
  }
  c10::Stream exchangeStream(c10::Stream stream) const noexcept override { return stream; }
  // An event is the time at which it was recorded.
  using Clock = std::chrono::steady_clock;
  void record(void** event, const c10::Stream& /*stream*/, c10::DeviceIndex /*index*/,
              c10::EventFlag /*flag*/) const override {
    delete static_cast<Clock::time_point*>(
        std::exchange(*event, new Clock::time_point(Clock::now())));
  }
  void destroyEvent(void* event, c10::DeviceIndex /*index*/) const noexcept override {
    delete static_cast<Clock::time_point*>(event);
  }
  bool queryEvent(void* /*event*/) const override { return true; }
  double elapsedTime(void* from, void* to, c10::DeviceIndex /*index*/) const override {
    const auto span = *static_cast<Clock::time_point*>(to) - *static_cast<Clock::time_point*>(from);
    return std::chrono::duration<double, std::milli>(span).count();
  }
  void block(void* /*event*/, const c10::Stream& /*stream*/) const override {}
};

at::Tensor Alias(const at::Tensor& t) {
  if (t.is_cpu()) return t;
  at::Tensor alias =
      at::from_blob(t.data_ptr(), t.sizes(), t.strides(), t.options().device(at::kCPU));
  alias._set_conj(t.is_conj());
  return alias;
}

at::Tensor ToFake(const at::Tensor& t) { return t.defined() ? t.to(at::Device(kType, 0)) : t; }

void RequireFake(std::initializer_list<at::Tensor> tensors) {
  for (const at::Tensor& t : tensors) {
    TORCH_CHECK(!t.defined() || !t.is_cpu() || t.dim() == 0, "a CPU tensor met the fake device");
  }
}

at::Tensor Empty(at::IntArrayRef size, std::optional<at::ScalarType> type,
                 std::optional<at::Layout> /*layout*/, std::optional<at::Device> /*device*/,
                 std::optional<bool> /*pin*/, std::optional<at::MemoryFormat> format) {
  return at::detail::empty_generic(size, &allocator, kKeys, c10::dtype_or_default(type), format);
}

at::Tensor EmptyStrided(at::IntArrayRef size, at::IntArrayRef stride,
                        std::optional<at::ScalarType> type, std::optional<at::Layout> /*layout*/,
                        std::optional<at::Device> /*device*/, std::optional<bool> /*pin*/) {
  return at::detail::empty_strided_generic(size, stride, &allocator, kKeys,
                                           c10::dtype_or_default(type));
}

const at::Tensor& Resize(const at::Tensor& self, at::IntArrayRef size,
                         std::optional<at::MemoryFormat> /*format*/) {
  if (self.sizes() == size) return self;
  const at::Tensor fresh = at::empty(size, self.options());
  self.unsafeGetTensorImpl()->set_storage_keep_dtype(fresh.storage());
  self.unsafeGetTensorImpl()->set_sizes_and_strides(size, fresh.strides(), 0);
  return self;
}

at::Tensor CopyFrom(const at::Tensor& from, const at::Tensor& to, bool non_blocking) {
  if (to.is_cpu() && !non_blocking && !in_fallback) ++host_reads;
  Alias(to).copy_(Alias(from));
  return to;
}

at::Tensor CopyFromAndResize(const at::Tensor& from, const at::Tensor& to) {
  return CopyFrom(from, Resize(to, from.sizes(), {}), false);
}

at::Tensor Convolution(const at::Tensor& x, const at::Tensor& weight,
                       const std::optional<at::Tensor>& bias, at::IntArrayRef stride,
                       at::IntArrayRef padding, at::IntArrayRef dilation, bool transposed,
                       at::IntArrayRef output_padding, int64_t groups) {
  RequireFake({x, weight, bias.value_or(x)});
  return ToFake(at::convolution(Alias(x), Alias(weight),
                                bias && bias->defined() ? Alias(*bias) : at::Tensor(), stride,
                                padding, dilation, transposed, output_padding, groups));
}

// oneDNN's bf16 weight gradient is wrong where the padding exceeds the input, on CPUs with
// AVX-512 BF16. A GPU adds in fp32 too.
at::Tensor Widened(const at::Tensor& x) {
  return Alias(x).to(at::promote_types(x.scalar_type(), at::kFloat));
}

std::tuple<at::Tensor, at::Tensor, at::Tensor> ConvolutionBackward(
    const at::Tensor& grad, const at::Tensor& x, const at::Tensor& weight, at::IntArrayRef stride,
    at::IntArrayRef padding, at::IntArrayRef dilation, bool transposed,
    at::IntArrayRef output_padding, int64_t groups, std::array<bool, 3> wanted) {
  const auto [grad_x, grad_weight, grad_bias] = at::convolution_backward(
      Widened(grad), Widened(x), Widened(weight), at::IntArrayRef(weight.size(0)), stride, padding,
      dilation, transposed, output_padding, groups, wanted);
  const auto narrowed = [&](const at::Tensor& wide) {
    return wide.defined() ? ToFake(wide.to(x.scalar_type())) : wide;
  };
  return {narrowed(grad_x), narrowed(grad_weight), narrowed(grad_bias)};
}

void Fallback(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  // Their results, or their results' sizes, depend on values.
  static const std::set<std::string> reading{"aten::_local_scalar_dense", "aten::equal",
                                             "aten::nonzero", "aten::masked_select"};
  if (reading.contains(op.schema().name())) ++host_reads;
  for (const c10::IValue& argument : torch::jit::last(*stack, op.schema().arguments().size())) {
    if (argument.isTensor()) RequireFake({argument.toTensor()});
    if (!argument.isTensorList()) continue;
    for (const at::Tensor& tensor : argument.toTensorVector()) RequireFake({tensor});
  }
  const bool outer = std::exchange(in_fallback, true);
  at::native::cpu_fallback(op, stack);
  in_fallback = outer;
}

void Register() {
  static Hooks hooks;
  static const Guard guard;
  static const c10::impl::DeviceGuardImplRegistrar registrar(kType, &guard);
  c10::register_privateuse1_backend("fake");
  c10::SetAllocator(kType, &allocator);
  at::RegisterPrivateUse1HooksInterface(&hooks);
  static torch::Library ops = MAKE_TORCH_LIBRARY_IMPL(aten, PrivateUse1);
  ops.impl("empty.memory_format", &Empty);
  ops.impl("empty_strided", &EmptyStrided);
  ops.impl("resize_", &Resize);
  ops.impl("_copy_from", &CopyFrom);
  ops.impl("_copy_from_and_resize", &CopyFromAndResize);
  ops.impl("as_strided", &at::native::as_strided_tensorimpl);
  ops.impl("unfold", &at::native::unfold);
  ops.impl("view", &at::native::view);
  ops.impl("view_as_complex", &at::native::view_as_complex);
  ops.impl("view_as_real", &at::native::view_as_real);
  ops.impl("_reshape_alias", &at::native::_reshape_alias);
  ops.impl("convolution_overrideable", &Convolution);
  ops.impl("convolution_backward_overrideable", &ConvolutionBackward);
  // LibTorch resolves a conjugate by copying it, which must not ask for it to be resolved first.
  static torch::Library conjugates = MAKE_TORCH_LIBRARY_IMPL(aten, Conjugate);
  conjugates.impl("_copy_from", torch::CppFunction::makeFallthrough());
  static torch::Library rest = MAKE_TORCH_LIBRARY_IMPL(_, PrivateUse1);
  rest.fallback(torch::CppFunction::makeFromBoxedFunction<&Fallback>());
}

// Autograd counts the devices once, before the first backward pass of any test.
const bool registered = (Register(), true);

}  // namespace

at::Device FakeDevice() {
  TORCH_CHECK(registered);
  return {kType, 0};
}

int64_t HostReads() { return host_reads; }

}  // namespace vtrain::test
