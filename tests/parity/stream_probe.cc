// stream_probe MODEL INPUTS RESULT TILE TILE_OVERLAP CHUNK CHUNK_OVERLAP: streams the tensors
// `video` and `latent` through a model folder's encoder and decoder, for test_tiles.py.
// stream_probe MODEL: prints its config.
#include <iostream>

#include "tests/support/must.h"
#include "worker/checkpoint/safetensors.h"
#include "worker/models/frame_queue.h"
#include "worker/models/streaming.h"
#include "worker/recipes/autoencoder/model_spec.h"
#include "worker/reconstruct/loaded_model.h"

namespace vtrain {
namespace {

at::Tensor FrameByFrame(models::Stream& stream, const at::Tensor& x) {
  models::FrameQueue output;
  for (const at::Tensor& frame : x.split(1, 1)) output.Push(stream.Push(frame));
  output.Push(stream.Finish());
  return output.Pop(output.size());
}

}  // namespace
}  // namespace vtrain

int main(int argc, char** argv) try {
  using namespace vtrain;
  if (argc == 2) {
    v1::Model spec;
    spec.set_from(argv[1]);
    std::cout << test::Must(recipes::autoencoder::BuildModel(spec, nullptr))->Config();
    return 0;
  }
  CHECK_EQ(argc, 8);
  v1::ReconstructionRequest request;
  request.set_source(argv[1]);
  const auto model = test::Must(reconstruct::LoadModel(request, at::kFloat)).model;
  const models::Tiling tiling{std::stoi(argv[4]), std::stoi(argv[5]), std::stoi(argv[6]),
                              std::stoi(argv[7])};
  const auto inputs = test::Must(checkpoint::ReadSafetensors(argv[2]));
  const checkpoint::NamedTensors result{
      {"encoded", FrameByFrame(*models::NewEncoder(*model, tiling), inputs.at("video"))},
      {"decoded", FrameByFrame(*models::NewDecoder(*model, tiling), inputs.at("latent"))}};
  const auto file = test::Must(FileSystem().Open(argv[3], FileSystem::Mode::kReplace));
  CHECK_OK(checkpoint::WriteSafetensors(result, *file));
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
