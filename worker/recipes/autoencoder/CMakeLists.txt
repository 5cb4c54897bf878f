vt_library(vt_recipes_autoencoder TENSOR DEPS vt_engine vt_models)
