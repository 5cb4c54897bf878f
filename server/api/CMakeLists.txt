vt_library(vt_api DEPS vt_files vt_jobs vt_metrics gRPC::grpc++_reflection OpenSSL::SSL)
