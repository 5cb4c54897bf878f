vt_library(vt_models_patch_gan TENSOR DEPS vt_nn)
