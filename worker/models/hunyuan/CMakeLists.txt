vt_library(vt_models_hunyuan TENSOR DEPS vt_nn nlohmann_json::nlohmann_json)
