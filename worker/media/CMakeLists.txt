vt_library(vt_decoder_pool DEPS vt_common SOURCES channel.cc decoder_pool.cc decoder_process.cc)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/(channel|decoder_pool|decoder_process|main)\\.cc$")
vt_library(vt_media DEPS vt_decoder_pool vt::ffmpeg nlohmann_json::nlohmann_json
           SOURCES ${sources})

vt_program(vt-decoder SOURCES main.cc DEPS vt_media)
# Loading gRPC, which it never calls, would slow every start.
target_link_options(vt-decoder PRIVATE LINKER:--as-needed)
