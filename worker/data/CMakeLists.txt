vt_library(vt_data TENSOR DEPS vt_catalog vt_decoder_pool vt_plan)
