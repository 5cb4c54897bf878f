// vt-decoder: what a DecoderPool starts.
#include "common/version_flag.h"
#include "worker/media/decoder_server.h"

int main(int argc, char** argv) {
  if (vtrain::AnswerVersionFlag(argc, argv, VT_VERSION)) return 0;
  return vtrain::media::ServeDecoder();
}
