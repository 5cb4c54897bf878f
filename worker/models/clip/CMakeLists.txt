vt_library(vt_models_clip TENSOR DEPS vt_nn nlohmann_json::nlohmann_json)
