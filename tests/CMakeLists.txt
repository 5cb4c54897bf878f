find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# vt_test(FOLDER ...): the suite in FOLDER, named after its last component. `./dev test NAME` runs it.
function(vt_test folder)
  cmake_path(GET folder FILENAME name)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.cc)
  add_executable(${name}_test)
  vt_configure(${name}_test SOURCES ${sources} ${ARGN} GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT 300)
endfunction()

vt_library(vt_test_tensors TENSOR SOURCES support/tensors.cc support/strict_backend.cc
           DEPS vt_parallel GTest::gmock)

vt_test(worker/kernels TENSOR DEPS vt_kernels vt_test_tensors)
vt_test(worker/models TENSOR DEPS vt_models vt_test_tensors)
vt_test(worker/optim TENSOR DEPS vt_optim vt_test_tensors)
vt_test(worker/parallel TENSOR DEPS vt_test_tensors)

# Programs that the Python tests and benchmarks drive.
add_executable(wan_probe)
vt_configure(wan_probe TENSOR SOURCES parity/wan_probe.cc DEPS vt_recipes)
add_executable(step_bench)
vt_configure(step_bench TENSOR SOURCES bench/step_bench.cc DEPS vt_worker)
