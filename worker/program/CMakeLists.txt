add_subdirectory(archive)
vt_library(vt_program_runner TENSOR DEPS vt_checkpoint vt_nn vt_program_archive absl::flat_hash_map)
