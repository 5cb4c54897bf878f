vt_library(vt_sources DEPS vt_common vt::archive vt::parquet)
