vt_library(vt_lora TENSOR DEPS vt_nn vt_checkpoint)
