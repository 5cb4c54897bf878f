vt_library(vt_jobs DEPS vt_auth vt_store vt_launch vt_scheduler absl::random_random)
