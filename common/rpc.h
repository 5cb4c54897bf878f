// What all of vtrain's gRPC clients and servers share.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>

#include <absl/status/status.h>
#include <google/protobuf/message.h>
#include <grpcpp/grpcpp.h>

namespace vtrain {

inline constexpr const char* kDefaultServerAddress = "127.0.0.1:7070";

grpc::Status ToGrpc(const absl::Status& status);
absl::Status FromGrpc(const grpc::Status& status);

// Call it before the first use of OpenSSL. Its exit handler would otherwise free what gRPC's
// detached threads are freeing too, as they end.
void KeepOpenSslAtExit();

// Reconnects within a second, and never goes through an HTTP proxy.
std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address);
// The same, with these credentials and further arguments.
std::shared_ptr<grpc::Channel> OpenChannel(
    const std::string& address, const std::shared_ptr<grpc::ChannelCredentials>& credentials,
    grpc::ChannelArguments arguments);

// Whether what is sent to HOST:PORT or unix:PATH stays on this machine. It resolves no names.
bool IsLoopbackAddress(std::string_view address);

void SetTimeout(grpc::ClientContext& context, std::chrono::milliseconds timeout);

// Protobuf's JSON form on one line, with snake_case names and zero values included.
std::string ToJson(const google::protobuf::Message& message);

}  // namespace vtrain
