vt_library(vt_launch DEPS vt_common vt_proto_state nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
add_subdirectory(kubernetes)
