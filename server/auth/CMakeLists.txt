vt_library(vt_auth DEPS vt_common vt_proto_services OpenSSL::Crypto)
