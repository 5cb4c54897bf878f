vt_library(vt_recipes_shared TENSOR DEPS vt_engine vt_models)
