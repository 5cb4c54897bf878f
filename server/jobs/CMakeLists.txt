vt_library(vt_jobs DEPS vt_store vt_launch vt_scheduler vt_proto_services absl::random_random)
