vt_library(vt_files DEPS vt_common vt_proto_services)
