vt_library(vt_launch DEPS vt_common vt_proto_state ${CMAKE_DL_LIBS})
