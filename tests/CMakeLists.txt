find_package(GTest CONFIG REQUIRED)
find_program(VT_FFMPEG ffmpeg REQUIRED)
include(GoogleTest)

# vt_test(FOLDER ...): the suite in FOLDER, named after its last component. `./dev test NAME` runs it.
function(vt_test folder)
  cmake_path(GET folder FILENAME name)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.cc)
  add_executable(${name}_test)
  vt_configure(${name}_test SOURCES ${sources} ${ARGN} GTest::gmock GTest::gtest_main)
  target_compile_definitions(${name}_test PRIVATE VT_FFMPEG="${VT_FFMPEG}")
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT 300 ENVIRONMENT OMP_WAIT_POLICY=passive)
endfunction()

vt_library(vt_test_tensors TENSOR DEPS vt_parallel GTest::gmock
           SOURCES support/fake_device.cc support/strict_backend.cc support/tensors.cc)

vt_test(client DEPS vt_vtctl)
vt_test(common DEPS vt_common)
vt_test(server DEPS vt_files vt_jobs)
vt_test(worker DEPS vt_worker)
vt_test(worker/checkpoint TENSOR DEPS vt_checkpoint)
vt_test(worker/data TENSOR DEPS vt_data)
vt_test(worker/dataset/index DEPS vt_catalog)
vt_test(worker/dataset/plan DEPS vt_plan)
vt_test(worker/engine TENSOR DEPS vt_recipes vt_test_tensors)
vt_test(worker/kernels TENSOR DEPS vt_kernels vt_test_tensors)
vt_test(worker/media DEPS vt_media)
vt_test(worker/models TENSOR DEPS vt_models vt_test_tensors)
vt_test(worker/optim TENSOR DEPS vt_optim vt_test_tensors)
vt_test(worker/parallel TENSOR DEPS vt_test_tensors)

# Programs that the Python tests and benchmarks drive.
add_executable(wan_probe)
vt_configure(wan_probe TENSOR SOURCES parity/wan_probe.cc DEPS vt_recipes GTest::gmock)
add_executable(step_bench)
vt_configure(step_bench TENSOR SOURCES bench/step_bench.cc DEPS vt_worker GTest::gmock)
add_executable(engine_bench)
vt_configure(engine_bench TENSOR SOURCES bench/engine_bench.cc DEPS vt_worker GTest::gmock)
add_executable(service_bench)
vt_configure(service_bench SOURCES bench/service_bench.cc DEPS vt_jobs)

# What the end-to-end tests put in the programs' way.
add_executable(stand_in_worker)
vt_configure(stand_in_worker SOURCES support/stand_in_worker.cc DEPS vt_report)
add_library(fault_shim SHARED)
vt_configure(fault_shim SOURCES support/fault_shim.cc)
add_library(fake_nvml SHARED)
vt_configure(fake_nvml SOURCES support/fake_nvml.cc)
set_target_properties(fake_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/nvml")
add_custom_target(e2e_parts DEPENDS programs stand_in_worker fault_shim fake_nvml)
add_dependencies(service_bench programs stand_in_worker)
