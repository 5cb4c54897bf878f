vt_library(vt_diffusion TENSOR)
