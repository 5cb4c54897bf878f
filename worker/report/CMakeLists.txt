vt_library(vt_report DEPS vt_common vt_proto_services vt_proto_tensorboard absl::crc32c nlohmann_json::nlohmann_json
           ${CMAKE_DL_LIBS})
