vt_library(vt_launch DEPS vt_common)
