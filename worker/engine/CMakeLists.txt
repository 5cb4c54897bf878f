vt_library(vt_engine TENSOR DEPS vt_parallel vt_optim vt_cache vt_checkpoint vt_data vt_eval vt_report)
