#pragma once

#include <memory>
#include <string>
#include <utility>

#include <absl/status/statusor.h>

#include "common/subprocess.h"
#include "vtrain/v1/job_spec.pb.h"

namespace vtrain::vtctl {

// A vt-server of this process's own, on a free loopback port. If this process is killed, the
// server has its job save, and exits.
class EmbeddedServer {
 public:
  static absl::StatusOr<std::unique_ptr<EmbeddedServer>> Start(const v1::Resources& resources);

  EmbeddedServer(Subprocess process, std::string address)
      : process_(std::move(process)), address_(std::move(address)) {}
  ~EmbeddedServer();

  const std::string& address() const { return address_; }
  // Does not let the workers save.
  void Abort();

 private:
  Subprocess process_;
  std::string address_;
};

}  // namespace vtrain::vtctl
