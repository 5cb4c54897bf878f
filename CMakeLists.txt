cmake_minimum_required(VERSION 3.28)
project(vtrain VERSION 0.1.0 LANGUAGES CXX)

option(VT_CUDA "Build against CUDA LibTorch and NCCL" OFF)
option(VT_TESTS "Build the tests and benchmarks" ON)
set(VT_PCH_DIR "${CMAKE_BINARY_DIR}/pch" CACHE PATH "Where precompiled headers are kept")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

add_subdirectory(proto)
add_subdirectory(common)
add_subdirectory(client)
add_subdirectory(server)
add_subdirectory(worker)
add_subdirectory(tools)

include(cmake/Package.cmake)

if(VT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
