vt_library(vt_api DEPS vt_files vt_jobs vt_metrics vt_proto_health gRPC::grpc++_reflection OpenSSL::SSL)
