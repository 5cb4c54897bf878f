vt_library(vt_scheduler)
