vt_library(vt_text DEPS vt_common vt::icu absl::flat_hash_map nlohmann_json::nlohmann_json)
