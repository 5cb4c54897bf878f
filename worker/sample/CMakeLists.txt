vt_library(vt_sample TENSOR DEPS vt_recipes vt_reconstruct)
