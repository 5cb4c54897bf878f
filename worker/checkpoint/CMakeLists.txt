vt_library(vt_checkpoint TENSOR DEPS vt_common vt::curl PkgConfig::xxhash nlohmann_json::nlohmann_json)
