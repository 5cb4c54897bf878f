vt_library(vt_models_t5 TENSOR DEPS vt_nn nlohmann_json::nlohmann_json)
