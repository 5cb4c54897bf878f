vt_library(vt_parallel TENSOR SOURCES flat_parameters.cc gloo_backend.cc group.cc recompute.cc
           sharded_module.cc sharder.cc unit.cc DEPS vt_nn)
target_include_directories(vt_parallel PRIVATE gloo_declarations)
if(VT_CUDA)
  vt_library(vt_parallel_cuda TENSOR SOURCES nccl_backend.cc)
  target_include_directories(vt_parallel_cuda SYSTEM PRIVATE "${VT_CUDA_INCLUDE}")
  target_link_libraries(vt_parallel PUBLIC vt_parallel_cuda)
  target_compile_definitions(vt_parallel PRIVATE VT_CUDA)
endif()
