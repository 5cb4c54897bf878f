// What all commands share.
#include "client/vtctl/commands.h"

#include <iostream>
#include <utility>

#include <nlohmann/json.hpp>

#include "common/rpc.h"
#include "common/spec_rules.h"
#include "common/status.h"

namespace vtrain::vtctl {

absl::Status Write(const std::string& text) {
  std::cout << text << std::flush;
  return std::cout ? absl::OkStatus() : Refused("cannot write to standard output");
}

absl::StatusOr<spec::LoadedSpec> LoadAndResolve(const Arguments& arguments) {
  VT_ASSIGN_OR_RETURN(spec::LoadedSpec loaded,
                      spec::Load(arguments.spec_file, arguments.overrides));
  const absl::StatusOr<v1::JobSpec> resolved = spec::Resolve(loaded.spec);
  if (!resolved.ok()) return loaded.Locate(resolved.status());
  loaded.spec = *resolved;
  return loaded;
}

absl::StatusOr<client::JobClient> Connect(const Arguments& arguments) {
  VT_ASSIGN_OR_RETURN(auto options, client::ResolveConnection(arguments.connection));
  return client::JobClient::Connect(std::move(options));
}

absl::Status Print(const Arguments& arguments, const nlohmann::json& json,
                   const std::string& text) {
  if (!arguments.json()) return Write(text);
  // Otherwise C1 controls would pass as they are. Protobuf escapes them by itself.
  constexpr bool kOnlyAscii = true;
  return Write(json.dump(-1, ' ', kOnlyAscii, nlohmann::json::error_handler_t::replace) + "\n");
}

absl::Status Print(const Arguments& arguments, const google::protobuf::Message& message,
                   const std::string& text) {
  return Write(arguments.json() ? ToJson(message) + "\n" : text);
}

}  // namespace vtrain::vtctl
