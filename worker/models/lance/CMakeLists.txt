vt_library(vt_models_lance TENSOR DEPS vt_nn nlohmann_json::nlohmann_json)
