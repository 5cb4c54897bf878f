add_subdirectory(wan)
vt_library(vt_models TENSOR DEPS vt_models_wan)
