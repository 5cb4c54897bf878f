vt_library(vt_fuzz SOURCES targets.cc DEPS vt_program_archive vt_sources vt_text)

if(VT_FUZZ)
  add_executable(fuzzer)
  vt_configure(fuzzer SOURCES fuzzer.cc DEPS vt_fuzz)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer,address,undefined)
else()
  # Only compiled and linted, since libFuzzer has its main().
  vt_library(vt_fuzzer SOURCES fuzzer.cc DEPS vt_fuzz)
endif()
