vt_library(vt_common DEPS vt_proto absl::statusor absl::strings absl::str_format absl::log
           absl::cleanup absl::time gRPC::grpc++ OpenSSL::Crypto yaml-cpp::yaml-cpp)
