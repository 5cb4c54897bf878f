vt_library(vt_store DEPS vt_common vt_proto_state PkgConfig::sqlite)
