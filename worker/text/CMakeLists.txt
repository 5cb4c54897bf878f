vt_library(vt_text DEPS vt_common vt::icu nlohmann_json::nlohmann_json)
