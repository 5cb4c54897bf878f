vt_library(vt_nn TENSOR DEPS vt_kernels)
