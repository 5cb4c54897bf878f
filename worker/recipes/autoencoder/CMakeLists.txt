vt_library(vt_recipes_autoencoder TENSOR
           DEPS vt_recipes_scores vt_recipes_shared vt_models_patch_gan vt_program_runner)
