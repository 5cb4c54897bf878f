vt_library(vt_models_unet TENSOR DEPS vt_nn nlohmann_json::nlohmann_json)
