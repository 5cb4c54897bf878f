# ./dev install PREFIX
# cmake -S examples/cpp-client -B build/example -DCMAKE_PREFIX_PATH=PREFIX
# cmake --build build/example && build/example/submit_and_follow job.yaml
cmake_minimum_required(VERSION 3.28)
project(submit_and_follow LANGUAGES CXX)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(vtrain 0.1 REQUIRED)

add_executable(submit_and_follow main.cc)
target_link_libraries(submit_and_follow PRIVATE vtrain::client)
