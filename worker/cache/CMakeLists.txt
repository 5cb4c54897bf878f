vt_library(vt_cache TENSOR DEPS vt_common nlohmann_json::nlohmann_json PkgConfig::xxhash)
