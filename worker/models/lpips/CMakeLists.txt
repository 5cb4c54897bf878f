vt_library(vt_models_lpips TENSOR DEPS vt_nn)
