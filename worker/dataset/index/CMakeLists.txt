file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/main.cc$")
vt_library(vt_index SOURCES ${sources}
           DEPS vt_catalog vt_decoder_pool vt_media vt_plan vt_sources absl::flat_hash_map
                absl::flat_hash_set vt_mapped_file vt_program_archive PkgConfig::xxhash)
vt_program(vt-data SOURCES main.cc DEPS vt_index CLI11::CLI11)
# Loading gRPC, which it never calls, would slow every submission.
target_link_options(vt-data PRIVATE LINKER:--as-needed)
add_dependencies(vt-data vt-decoder)
