vt_library(vt_program_archive DEPS vt_common nlohmann_json::nlohmann_json)
