vt_library(vt_sources DEPS vt_catalog vt::archive vt::parquet)
