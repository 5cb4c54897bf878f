vt_library(vt_eval TENSOR DEPS vt_media)
