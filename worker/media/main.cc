// vt-decoder: what a DecoderPool starts.
#include "worker/media/decoder_server.h"

int main() { return vtrain::media::ServeDecoder(); }
