vt_library(vt_mapped_file SOURCES mapped_file.cc DEPS vt_common)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/mapped_file.cc$")
vt_library(vt_checkpoint TENSOR SOURCES ${sources}
           DEPS vt_mapped_file vt_common vt::curl PkgConfig::xxhash nlohmann_json::nlohmann_json)
