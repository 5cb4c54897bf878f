#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <absl/status/statusor.h>
#include <sqlite3.h>

namespace vtrain::server {

// One SQLite connection. Values are always bound, never spliced into SQL. Not thread-safe.
class Database {
 public:
  struct Blob {
    std::string_view bytes;
  };
  using Value = std::variant<int64_t, std::string_view, Blob>;
  // Each column as text or bytes.
  using Row = std::vector<std::string>;

  static absl::StatusOr<Database> Open(const std::filesystem::path& path);

  absl::StatusOr<std::vector<Row>> Query(const char* sql, const std::vector<Value>& values = {});
  absl::Status Execute(const char* sql, const std::vector<Value>& values = {}) {
    return Query(sql, values).status();
  }
  // Commits what `work` did if it succeeds, and otherwise undoes it.
  absl::Status Transact(const std::function<absl::Status()>& work);

 private:
  absl::Status LastError() const;

  std::filesystem::path path_;
  std::unique_ptr<sqlite3, decltype(&sqlite3_close)> connection_{nullptr, &sqlite3_close};
};

}  // namespace vtrain::server
