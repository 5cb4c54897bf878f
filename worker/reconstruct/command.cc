#include "worker/reconstruct/command.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <optional>
#include <stdexcept>

#include <absl/strings/str_replace.h>
#include <google/protobuf/util/delimited_message_util.h>

#include "common/file_system.h"
#include "common/status.h"
#include "common/subprocess.h"
#include "common/text.h"
#include "worker/eval/image_quality.h"
#include "worker/media/decoder_pool.h"
#include "worker/reconstruct/loaded_model.h"
#include "worker/reconstruct/output_file.h"
#include "worker/reconstruct/round_trip.h"

namespace vtrain::reconstruct {
namespace {

using Request = v1::ReconstructionRequest;

// The part of the video that is asked for, at the size that is asked for.
absl::StatusOr<media::Window> ChooseWindow(const Request& request, const media::Info& info) {
  constexpr int64_t kLongestSide = 16384;
  if (request.start() >= info.frames)
    return Invalid("--start: the video has ", Counted(info.frames, "frame"));
  const auto in_proportion = [](double side, double other, double new_other) {
    return std::max<int64_t>(1, std::llround(side * new_other / other));
  };
  int64_t height = request.has_height() ? request.height() : info.height;
  int64_t width = request.has_width() ? request.width() : info.width;
  if (!request.has_height()) height = in_proportion(info.height, info.width, width);
  if (!request.has_width()) width = in_proportion(info.width, info.height, height);
  if (std::max(height, width) > kLongestSide)
    return Invalid("frames of ", width, "x", height, " are too large; lower --height or --width");
  const int32_t rest = info.frames - request.start();
  return media::Window{.first_frame = request.start(),
                       .frames = request.has_frames() ? std::min(request.frames(), rest) : rest,
                       .size = {static_cast<int>(height), static_cast<int>(width)}};
}

models::Tiling ChooseTiling(const Request& request, const models::VideoAutoencoder& model,
                            media::FrameSize size) {
  models::Tiling tiling = models::UsualTiling(model, size.height, size.width);
  if (request.has_tile()) tiling.tile = request.tile();
  if (request.has_chunk()) tiling.chunk = request.chunk();
  tiling.tile_overlap = request.has_tile_overlap()
                            ? request.tile_overlap()
                            : models::UsualOverlap(tiling.tile, model.compression().space);
  if (!model.chunking().exact)
    tiling.chunk_overlap = models::UsualOverlap(tiling.chunk, model.compression().time);
  if (request.has_chunk_overlap()) tiling.chunk_overlap = request.chunk_overlap();
  return tiling;
}

at::TensorOptions ChooseOptions(const Request& request) {
  const bool gpu = at::hasCUDA() && at::getNumGPUs() > 0;
  const at::TensorOptions options = at::device(gpu ? at::kCUDA : at::kCPU);
  at::globalContext().setAllowTF32CuDNN(false);  // So that fp32 scores as it does in training.
  if (request.precision() == "bf16") return options.dtype(at::kBFloat16);
  return options.dtype(request.precision() == "fp16" ? at::kHalf : at::kFloat);
}

// Scores each frame, and writes it if there is a file.
struct Judge {
  absl::Status operator()(const at::Tensor& original, const at::Tensor& decoded) {
    psnr += eval::Psnr(original.unsqueeze(0), decoded.unsqueeze(0)).item<double>();
    if (std::min(original.size(0), original.size(1)) >= eval::kSsimWindow) {
      ssim =
          ssim.value_or(0) + eval::Ssim(original.unsqueeze(0), decoded.unsqueeze(0)).item<double>();
    }
    std::cerr << absl::StrCat("progress ", ++done, " ", total, "\n");
    if (file == nullptr) return absl::OkStatus();
    const at::Tensor shown = side_by_side ? at::cat({original, decoded}, 1) : decoded;
    return file->Append((shown * 255).round().to(at::kByte).cpu());
  }

  int64_t total;
  bool side_by_side;
  std::unique_ptr<OutputFile> file;
  int64_t done = 0;
  double psnr = 0;
  std::optional<double> ssim;
};

absl::Status Feed(media::DecoderPool& decoders, const media::Location& video,
                  const media::Window& whole, RoundTrip& trip) {
  // Each read starts again from a key frame, so few and long ones cost least.
  constexpr int64_t kBytesPerRead = 128 << 20, kFramesPerRead = 256;
  const int64_t step = std::clamp<int64_t>(kBytesPerRead / whole.size.bytes(), 1, kFramesPerRead);
  for (int64_t done = 0; done < whole.frames; done += step) {
    media::Window window = whole;
    window.first_frame += done;
    window.frames = std::min(step, whole.frames - done);
    const at::Tensor pixels = at::empty({window.frames, window.size.height, window.size.width, 3},
                                        at::device(at::kCPU).dtype(at::kByte));
    VT_RETURN_IF_ERROR(
        About(video.path, decoders.Decode(video, window, pixels.data_ptr<uint8_t>())));
    for (const at::Tensor& frame : pixels.unbind()) VT_RETURN_IF_ERROR(trip.Push(frame));
  }
  return trip.Finish();
}

void Describe(const models::VideoAutoencoder& model, const models::Tiling& tiling,
              const media::Window& window, v1::Reconstruction& result) {
  result.set_frames(window.frames);
  result.set_height(window.size.height);
  result.set_width(window.size.width);
  result.set_tile(tiling.tile);
  result.set_tile_overlap(tiling.tile_overlap);
  result.set_chunk(tiling.chunk);
  result.set_chunk_overlap(tiling.chunk_overlap);
  const bool one_tile =
      tiling.tile == 0 || std::max(window.size.height, window.size.width) <= tiling.tile;
  result.set_exact(one_tile && (model.chunking().exact ||
                                models::PaddedLength(model, window.frames) <= tiling.chunk));
}

absl::StatusOr<v1::Reconstruction> Reconstruct(const Request& request) {
  media::DecoderPool decoders({.programs = SiblingProgram("vt-decoder").parent_path()});
  using Kind = media::Location::Kind;
  const media::Location video{IsFolder(request.video()) ? Kind::kFrameFolder : Kind::kFile,
                              request.video()};
  VT_ASSIGN_OR_RETURN(const media::Info info, About(video.path, decoders.Probe(video)));
  VT_ASSIGN_OR_RETURN(const media::Window window, ChooseWindow(request, info));
  Judge judge{window.frames, request.side_by_side()};
  if (!request.output().empty()) {
    VT_ASSIGN_OR_RETURN(judge.file, OutputFile::Create(request.output(), window.frames, info.fps));
  }
  const at::TensorOptions options = ChooseOptions(request);
  VT_ASSIGN_OR_RETURN(const LoadedModel loaded, LoadModel(request, options));
  const models::Tiling tiling = ChooseTiling(request, *loaded.model, window.size);
  std::optional<RoundTrip> trip;
  try {
    trip.emplace(*loaded.model, tiling, options, std::ref(judge));
  } catch (const std::invalid_argument& error) {
    return Invalid("--", absl::StrReplaceAll(error.what(), {{"_", "-"}}));
  }
  std::cerr << absl::StrCat("progress 0 ", window.frames, "\n");
  VT_RETURN_IF_ERROR(Feed(decoders, video, window, *trip));

  v1::Reconstruction result;
  if (judge.file != nullptr) {
    VT_RETURN_IF_ERROR(judge.file->Commit());
    result.set_path(ValidUtf8(std::filesystem::absolute(request.output()).string()));
  }
  Describe(*loaded.model, tiling, window, result);
  result.set_architecture(loaded.architecture);
  result.set_device(options.device().str());
  result.set_fps(info.fps);
  result.mutable_latent_shape()->Assign(trip->latent_shape().begin(), trip->latent_shape().end());
  result.set_psnr(judge.psnr / window.frames);
  if (judge.ssim) result.set_ssim(*judge.ssim / window.frames);
  return result;
}

}  // namespace

absl::Status Serve() {
  Request request;
  if (!request.ParseFromIstream(&std::cin))
    return Invalid("the input is not a ReconstructionRequest");
  VT_ASSIGN_OR_RETURN(const v1::Reconstruction result, Reconstruct(request));
  google::protobuf::util::SerializeDelimitedToOstream(result, &std::cout);
  return absl::OkStatus();
}

}  // namespace vtrain::reconstruct
