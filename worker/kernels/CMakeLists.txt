vt_library(vt_kernels TENSOR DEPS vt::onednn)
target_compile_definitions(vt_kernels PRIVATE VT_ONEDNN)
