add_subdirectory(autoencoder)
vt_library(vt_recipes TENSOR DEPS vt_recipes_autoencoder)
