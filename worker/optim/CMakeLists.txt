vt_library(vt_optim TENSOR)
