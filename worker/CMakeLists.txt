foreach(folder media text dataset data kernels nn models diffusion parallel optim cache checkpoint
               lora program eval report engine recipes reconstruct sample)
  add_subdirectory(${folder})
endforeach()

vt_library(vt_worker TENSOR DEPS vt_recipes
           SOURCES estimate.cc export_command.cc failure.cc
                   host_address.cc nccl_checks.cc preflight.cc process_setup.cc rank.cc
                   rendezvous_store.cc)
add_subdirectory(standalone)
vt_program(vt-worker TENSOR SOURCES main.cc DEPS vt_sample vt_standalone CLI11::CLI11 absl::log_initialize)
