#include "client/connection.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_format.h>
#include <pwd.h>

#include "common/file_descriptor.h"
#include "common/rpc.h"
#include "common/status.h"
#include "common/text.h"

namespace vtrain::client {
namespace {

absl::Status CheckToken(const ConnectionOptions& options) {
  if (options.token.empty()) return absl::OkStatus();
  if (!std::ranges::all_of(options.token, absl::ascii_isgraph)) {
    return Invalid("the token holds a space, a line break or a character that is not ASCII");
  }
  if (options.tls || options.allow_token_in_clear || IsLoopbackAddress(options.address)) {
    return absl::OkStatus();
  }
  return Refused("the token would travel to ", options.address, " in clear; use TLS (--tls, ",
                 "--ca-file, VT_TLS=1, VT_CA_FILE), or allow it (--insecure, VT_INSECURE=1)");
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> Credentials(
    const ConnectionOptions& options) {
  if (!options.tls) return grpc::InsecureChannelCredentials();
  KeepOpenSslAtExit();
  grpc::SslCredentialsOptions tls;
  if (!options.ca_file.empty()) {
    VT_ASSIGN_OR_RETURN(tls.pem_root_certs, About("the CA file", ReadFile(options.ca_file)));
    if (!absl::StrContains(tls.pem_root_certs, "-----BEGIN CERTIFICATE-----")) {
      return Invalid("the CA file ", options.ca_file.string(), " holds no PEM certificate");
    }
  }
  return grpc::SslCredentials(tls);
}

// A header takes printable ASCII only. The Python client escapes a name in the same way.
std::string HeaderText(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    escaped += absl::ascii_isprint(c) ? std::string(c == '\\' ? 2 : 1, c)
                                      : absl::StrFormat("\\x%02x", static_cast<unsigned char>(c));
  }
  return escaped;
}

// Without pings, a stream whose link has died would wait for ever.
grpc::ChannelArguments Keepalive() {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  // gRPC would still give the ping a minute. This argument has no public name.
  arguments.SetInt("grpc.http2.ping_timeout_ms", 20'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  return arguments;
}

}  // namespace

std::string LoginName() {
  for (const char* variable : {"LOGNAME", "USER"}) {
    if (std::string name = Environment(variable); !name.empty()) return name;
  }
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> strings{};
  getpwuid_r(getuid(), &entry, strings.data(), strings.size(), &found);
  return found == nullptr ? absl::StrCat(getuid()) : found->pw_name;
}

Connection::Connection(ConnectionOptions options, std::shared_ptr<grpc::Channel> channel)
    : options_(std::move(options)), channel_(std::move(channel)) {}

absl::StatusOr<Connection> Connection::Open(ConnectionOptions options) {
  options.tls |= !options.ca_file.empty();
  VT_RETURN_IF_ERROR(CheckToken(options));
  VT_ASSIGN_OR_RETURN(const auto credentials, Credentials(options));
  auto channel = OpenChannel(options.address, credentials, Keepalive());
  return Connection(std::move(options), std::move(channel));
}

void Connection::AddHeaders(grpc::ClientContext& context) const {
  if (!options_.user.empty()) context.AddMetadata("vtrain-user", HeaderText(options_.user));
  if (!options_.token.empty()) context.AddMetadata("authorization", "Bearer " + options_.token);
}

absl::Status Connection::Explain(const grpc::Status& status) const {
  switch (status.error_code()) {
    case grpc::UNAVAILABLE:
    case grpc::DEADLINE_EXCEEDED:
      return ExplainUnreachable(status.error_message());
    case grpc::UNAUTHENTICATED:
      return absl::UnauthenticatedError(absl::StrCat(
          options_.address, options_.token.empty() ? " wants a token" : " refused the token",
          "; get one from its operator, and give it in VT_TOKEN, --token-file or a context"));
    case grpc::UNIMPLEMENTED:
      return absl::UnimplementedError(
          options_.address + " does not know this request; it is an older vt-server, or none");
    default:
      return FromGrpc(status);
  }
}

// gRPC tells why it could not connect only in words.
absl::Status Connection::ExplainUnreachable(std::string_view detail) const {
  const auto says = [&](std::string_view words) {
    return absl::StrContainsIgnoreCase(detail, words);
  };
  const std::string& address = options_.address;
  if (says("certificate has expired") || says("certificate is not yet valid")) {
    return Refused("the TLS certificate of ", address, " is out of date; check this machine's ",
                   "clock, or have the server's operator renew it");
  }
  if (says("certificate verify failed") || says("CERTIFICATE_VERIFY_FAILED")) {
    return Refused("the TLS certificate of ", address, " is not trusted by ",
                   options_.ca_file.empty() ? "this system" : options_.ca_file.string(),
                   "; give its authority's certificate in --ca-file or VT_CA_FILE");
  }
  if (says("hostname verification") || says("is not in peer certificate")) {
    return Refused("the TLS certificate of ", address, " is for another host name; give the ",
                   "server by a name that its certificate lists");
  }
  if (says("wrong version number") || says("WRONG_VERSION_NUMBER")) {
    return Refused(address,
                   " does not speak TLS; leave out --tls, --ca-file, VT_TLS and VT_CA_FILE");
  }
  std::string text = "no vt-server answers at " + address;
  if (says("errors resolving") || says("DNS resolution failed")) {
    text += ": its host name is unknown";
  } else if (says("failed to connect") && says("handshake failed")) {
    absl::StrAppend(&text, ": the TLS handshake failed; does it use TLS? (", detail, ")");
  } else if (says("failed to connect") && !options_.tls && (says("closed") || says("reset"))) {
    text += ": it hung up, as one that wants TLS does; try --tls or --ca-file";
  }
  return absl::UnavailableError(text);
}

}  // namespace vtrain::client
