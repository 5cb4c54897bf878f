#include "worker/program/allow_list.h"

#include <map>

#include <absl/strings/str_split.h>

namespace vtrain::program {
namespace {

constexpr std::string_view kReduced = R"(
  addbmm addmm addmv baddbmm bilinear bmm conv1d conv2d conv3d conv_transpose1d conv_transpose2d
  conv_transpose3d convolution einsum linalg_multi_dot linalg_vecdot linear matmul mm mv
  scaled_dot_product_attention tensordot
)";

constexpr std::string_view kFull = R"(
  _weight_norm batch_norm group_norm instance_norm layer_norm rms_norm

  _log_softmax _safe_softmax _softmax cumprod cumsum log_softmax logcumsumexp logsumexp mean median
  nanmean nanmedian nansum norm prod quantile renorm softmax std std_mean sum trace var var_mean

  acos acosh arccos arccosh arcsin arcsinh arctanh asin asinh atanh corrcoef cosh cov digamma erfinv
  exp exp2 expm1 float_power i0 lgamma log log10 log1p log2 logaddexp logaddexp2 logit pow
  reciprocal rsqrt sinh softplus special_entr special_erfinv special_expm1 special_gammaln
  special_i0 special_log1p special_logit special_ndtr special_ndtri special_xlogy square tan
  trapezoid xlogy

  binary_cross_entropy binary_cross_entropy_with_logits cdist cosine_embedding_loss
  cosine_similarity cross_entropy_loss dist hinge_embedding_loss huber_loss kl_div l1_loss
  margin_ranking_loss mse_loss multi_margin_loss nll_loss nll_loss_nd pairwise_distance pdist
  poisson_nll_loss smooth_l1_loss soft_margin_loss triplet_margin_loss

  _adaptive_avg_pool2d _adaptive_avg_pool3d _upsample_bicubic2d_aa _upsample_bilinear2d_aa
  adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool3d
  affine_grid_generator avg_pool3d grid_sampler

  _sample_dirichlet _standard_gamma embedding_bag gradient multinomial

  angle complex fft_fft fft_fft2 fft_fftn fft_ifft fft_ifft2 fft_ifftn fft_irfft fft_irfft2
  fft_irfftn fft_rfft fft_rfft2 fft_rfftn istft polar stft view_as_complex

  det inverse linalg_cholesky linalg_cholesky_ex linalg_cross linalg_det linalg_eigh linalg_eigvalsh
  linalg_inv linalg_matrix_exp linalg_matrix_norm linalg_norm linalg_pinv linalg_qr linalg_slogdet
  linalg_solve linalg_solve_triangular linalg_svd linalg_svdvals linalg_vector_norm logdet
  matrix_exp matrix_power slogdet svd

  gru gru_cell lstm lstm_cell rnn_relu rnn_relu_cell rnn_tanh rnn_tanh_cell
)";

constexpr std::string_view kUniform = R"(
  abs absolute addcdiv addcmul addr arctan arctan2 atan atan2 ceil clamp clamp_max clamp_min clip
  conj conj_physical copysign cos cross deg2rad dot erf erfc floor floor_divide fmax fmin fmod frac
  heaviside hypot inner lerp maximum minimum nan_to_num neg negative outer rad2deg remainder
  resolve_conj resolve_neg round sgn sign signbit sin sinc special_erf special_expit sqrt trunc vdot

  celu elu gelu glu hardshrink hardsigmoid hardswish hardtanh leaky_relu log_sigmoid mish prelu relu
  relu6 selu sigmoid silu softshrink tanh threshold

  __and__ __iand__ __ior__ __ixor__ __lshift__ __or__ __rshift__ __xor__ all any bitwise_and
  bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor eq ge greater
  greater_equal gt isclose isfinite isin isinf isnan isneginf isposinf le less less_equal
  logical_and logical_not logical_or logical_xor lt ne not_equal

  amax amin aminmax argmax argmin argsort bincount bucketize count_nonzero cummax cummin diff histc
  kthvalue max min mode searchsorted sort topk

  _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d adaptive_max_pool1d
  adaptive_max_pool2d avg_pool1d avg_pool2d channel_shuffle col2im constant_pad_nd im2col max_pool1d
  max_pool2d max_pool2d_with_indices max_pool3d max_pool3d_with_indices pad pixel_shuffle
  pixel_unshuffle reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d
  replication_pad2d replication_pad3d upsample_bicubic2d upsample_bilinear2d upsample_linear1d
  upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_trilinear3d

  argwhere embedding gather index index_add index_copy index_fill index_put index_select masked_fill
  masked_scatter masked_select nonzero one_hot scatter scatter_add scatter_reduce select_scatter
  slice_scatter take take_along_dim where

  block_diag cartesian_prod cat clone column_stack concat concatenate diag diag_embed
  diagonal_scatter dstack fft_fftshift fft_ifftshift fill_diagonal flip fliplr flipud hstack kron
  lift_fresh_copy repeat repeat_interleave roll rot90 stack tile tril triu vstack

  arange blackman_window empty empty_like eye fft_fftfreq fft_rfftfreq fill full full_like
  hamming_window hann_window linspace logspace new_empty new_full new_ones new_zeros ones ones_like
  scalar_tensor tril_indices triu_indices zero zeros zeros_like

  alpha_dropout bernoulli cauchy dropout exponential feature_alpha_dropout feature_dropout geometric
  log_normal native_dropout normal poisson rand rand_like randint randint_like randn randn_like
  random randperm uniform
)";

constexpr std::string_view kMixed = R"(
  _to_copy add copy div divide mul multiply rsub sub subtract to true_divide type_as

  _conj _unsafe_view adjoint alias atleast_1d atleast_2d atleast_3d broadcast_tensors broadcast_to
  chunk contiguous detach diagonal dsplit expand expand_as flatten hsplit imag mH mT matrix_H
  meshgrid moveaxis movedim narrow numpy_T permute ravel real reshape reshape_as select slice split
  split_with_sizes squeeze swapaxes swapdims t tensor_split transpose unbind unflatten unfold
  unsqueeze view view_as view_as_real vsplit

  _assert_async _assert_scalar _local_scalar_dense item sym_constrain_range
  sym_constrain_range_for_size sym_numel sym_size sym_stride
)";

}  // namespace

std::optional<Numerics> Allowed(std::string_view name) {
  static const auto known = [] {
    std::map<std::string_view, Numerics> all;
    for (const auto& [names, numerics] : {std::pair{kReduced, Numerics::kReduced},
                                          {kFull, Numerics::kFull},
                                          {kUniform, Numerics::kUniform},
                                          {kMixed, Numerics::kMixed}}) {
      for (const auto one : absl::StrSplit(names, absl::ByAnyChar(" \n"), absl::SkipEmpty())) {
        all.emplace(one, numerics);
      }
    }
    return all;
  }();
  if (name.ends_with('_') && !name.ends_with("__")) name.remove_suffix(1);
  const auto found = known.find(name);
  return found == known.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace vtrain::program
