vt_library(vt_store DEPS vt_common PkgConfig::sqlite)
