vt_library(vt_api DEPS vt_jobs vt_metrics)
