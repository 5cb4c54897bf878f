vt_library(vt_kubernetes DEPS vt_launch vt::curl nlohmann_json::nlohmann_json absl::random_random)
