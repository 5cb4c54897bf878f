vt_library(vt_models_wf_vae TENSOR DEPS vt_nn nlohmann_json::nlohmann_json)
