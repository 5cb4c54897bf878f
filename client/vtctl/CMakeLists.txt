file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/main.cc$")
vt_library(vt_vtctl SOURCES ${sources} DEPS vt_client CLI11::CLI11 nlohmann_json::nlohmann_json)
vt_program(vtctl SOURCES main.cc DEPS vt_vtctl absl::log_initialize)
