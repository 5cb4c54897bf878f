file(GLOB sources CONFIGURE_DEPENDS *.cc fused/*.cc)
vt_library(vt_kernels TENSOR SOURCES ${sources} DEPS vt::onednn)
target_compile_definitions(vt_kernels PRIVATE VT_ONEDNN)

if(VT_CUDA)
  find_program(VT_NVCC nvcc REQUIRED)
  find_program(VT_NVCC_HOST NAMES x86_64-conda-linux-gnu-g++ g++ REQUIRED)
  # Machine code for Ampere, which Ada runs too, Hopper and Blackwell, and PTX for all from Turing on.
  add_custom_command(OUTPUT gpu.o DEPENDS fused/gpu.cu DEPFILE gpu.d
    COMMAND "${VT_NVCC}" -ccbin "${VT_NVCC_HOST}" -std=c++20 -O2 -Xcompiler -fPIC -Werror all-warnings
            "-I${PROJECT_SOURCE_DIR}" -gencode arch=compute_75,code=compute_75
            -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90
            -gencode arch=compute_100,code=sm_100 -MD -MF gpu.d
            -c "${CMAKE_CURRENT_SOURCE_DIR}/fused/gpu.cu" -o gpu.o)
  target_sources(vt_kernels PRIVATE gpu.o)
  set_source_files_properties(fused/launch.cc PROPERTIES COMPILE_DEFINITIONS VT_CUDA
                              COMPILE_OPTIONS "-isystem${VT_CUDA_INCLUDE}")
endif()
