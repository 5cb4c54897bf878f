vt_library(vt_client DEPS vt_common vt_proto_services absl::random_random)
add_subdirectory(vtctl)
