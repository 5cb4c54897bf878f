vt_library(vt_plan DEPS vt_catalog vt_common nlohmann_json::nlohmann_json)
