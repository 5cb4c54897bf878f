vt_library(vt_plan DEPS vt_common)
