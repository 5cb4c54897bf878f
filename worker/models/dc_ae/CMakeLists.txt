vt_library(vt_models_dc_ae TENSOR DEPS vt_nn nlohmann_json::nlohmann_json)
