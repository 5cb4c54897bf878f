#pragma once

#include <cstdlib>
#include <fstream>
#include <string>

#include "tests/support/temporary_folder.h"

namespace vtrain::test {

// Hides the user's own VT_* variables and config file from a test, and the test's from the next.
class ScopedSettings : public TemporaryFolder {
 public:
  ScopedSettings() {
    for (const char* name :
         {"VT_SERVER", "VT_CONTEXT", "VT_TOKEN", "VT_CA_FILE", "VT_TLS", "VT_INSECURE"}) {
      unsetenv(name);
    }
    Set("VT_CONFIG", path() / "config.yaml");
  }

  static void Set(const char* name, const std::string& value) { setenv(name, value.c_str(), 1); }

  std::string Write(const std::string& name, const std::string& text) const {
    std::ofstream(path() / name) << text;
    return path() / name;
  }
};

}  // namespace vtrain::test
