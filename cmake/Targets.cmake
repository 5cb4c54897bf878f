# How every vtrain target is declared. A target takes its folder's sources, and one of the two
# builds of cmake/precompiled.h: with LibTorch (TENSOR) or without.

set(VT_WARNINGS -Wall -Wextra -Wshadow -Wimplicit-fallthrough -Wno-missing-field-initializers -Werror)

# Hidden visibility keeps our copies of oneDNN's inline functions apart from LibTorch's own oneDNN.
set(VT_PLAIN_FLAGS -O2 -fPIC -fvisibility=hidden)
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  # Later Clangs mangle some templates differently from the GCC that built LibTorch and Abseil.
  list(APPEND VT_PLAIN_FLAGS -fclang-abi-compat=17)
endif()
if(VT_FUZZ)
  list(APPEND VT_PLAIN_FLAGS -gline-tables-only -D_GLIBCXX_ASSERTIONS
       -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
endif()
# Without -fopenmp, at::parallel_for silently runs on one thread.
set(VT_TENSOR_FLAGS ${VT_PLAIN_FLAGS} -fopenmp -DVT_TENSOR
    "-isystem${VT_TORCH_INCLUDE}/torch/csrc/api/include")

# Precompiles at configure time into a file named after its inputs, and appends the flag that uses
# it. Unlike CMake's own, the file holds no path of this checkout, so ccache hits across clones.
function(vt_precompile flags_variable)
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    return()
  endif()
  set(header "${PROJECT_SOURCE_DIR}/cmake/precompiled.h")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${header}")
  file(READ "${header}" text)
  # A reinstalled toolchain or library must not meet a header built from the old one.
  file(TIMESTAMP "${VT_TORCH_INCLUDE}" installed)
  separate_arguments(user_flags NATIVE_COMMAND "${CMAKE_CXX_FLAGS}")
  set(command "${CMAKE_CXX_COMPILER}" ${user_flags} -std=c++20 -DNDEBUG ${${flags_variable}})
  string(SHA256 key "${text};${command};${installed}")
  string(SUBSTRING "${key}" 0 16 key)
  set(stem "${VT_PCH_DIR}/${key}")
  file(MAKE_DIRECTORY "${VT_PCH_DIR}")
  file(LOCK "${stem}.lock" GUARD FUNCTION)
  if(NOT EXISTS "${stem}.pch")
    message(STATUS "Precompiling ${stem}.pch")
    file(WRITE "${stem}.h" "${text}")
    execute_process(
      COMMAND ${command} -fpch-instantiate-templates -Xclang -fno-pch-timestamp
              -c -x c++-header "${stem}.h" -o "${stem}.pch"
      COMMAND_ERROR_IS_FATAL ANY)
  endif()
  set(${flags_variable} ${${flags_variable}} "SHELL:-include-pch \"${stem}.pch\"" PARENT_SCOPE)
endfunction()
vt_precompile(VT_PLAIN_FLAGS)
if(NOT VT_FUZZ)
  vt_precompile(VT_TENSOR_FLAGS)
endif()

function(vt_configure target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "TENSOR" "" "SOURCES;DEPS")
  if(NOT arg_SOURCES)
    file(GLOB arg_SOURCES CONFIGURE_DEPENDS *.cc)
  endif()
  target_sources(${target} PRIVATE ${arg_SOURCES})
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>")
  target_compile_definitions(${target} PRIVATE NDEBUG)
  target_link_libraries(${target} PUBLIC ${arg_DEPS})
  if(arg_TENSOR)
    target_compile_options(${target} PRIVATE ${VT_WARNINGS} ${VT_TENSOR_FLAGS})
    target_link_libraries(${target} PUBLIC vt::torch)
  else()
    target_compile_options(${target} PRIVATE ${VT_WARNINGS} ${VT_PLAIN_FLAGS})
  endif()
endfunction()

# vt_library(NAME [TENSOR] [SOURCES ...] [DEPS ...])
function(vt_library name)
  add_library(${name} STATIC)
  vt_configure(${name} ${ARGN})
endfunction()

add_custom_target(programs)

# vt_program(NAME ...): a program that users run. They all sit in bin/, where they find each other.
function(vt_program name)
  add_executable(${name})
  vt_configure(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/bin" INSTALL_RPATH_USE_LINK_PATH ON)
  target_compile_definitions(${name} PRIVATE VT_VERSION="${PROJECT_VERSION}")
  # Unlike a RUNPATH, an RPATH outranks the LD_LIBRARY_PATH that a cluster's modules set.
  target_link_options(${name} PRIVATE LINKER:--disable-new-dtags)
  install(TARGETS ${name} COMPONENT ${name})
  add_dependencies(programs ${name})
endfunction()
