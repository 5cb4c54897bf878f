add_subdirectory(wan)
add_subdirectory(wf_vae)
vt_library(vt_models TENSOR DEPS vt_models_wan vt_models_wf_vae)
