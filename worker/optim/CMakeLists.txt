vt_library(vt_optim TENSOR DEPS vt_kernels)
