vt_library(vt_metrics DEPS vt_jobs prometheus-cpp::pull)
