vt_library(vt_data TENSOR DEPS vt_media nlohmann_json::nlohmann_json)
