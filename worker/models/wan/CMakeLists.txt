vt_library(vt_models_wan TENSOR DEPS vt_nn nlohmann_json::nlohmann_json)
