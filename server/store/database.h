#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <absl/status/statusor.h>
#include <sqlite3.h>

namespace vtrain::server {

// One SQLite connection. Values are always bound, never spliced into SQL. A full disk is
// RESOURCE_EXHAUSTED, and any other failure of the disk DATA_LOSS. Not thread-safe.
class Database {
 public:
  struct Blob {
    std::string_view bytes;
  };
  using Value = std::variant<int64_t, std::string_view, Blob>;
  // Each column as text or bytes.
  using Row = std::vector<std::string>;

  static absl::StatusOr<Database> Open(const std::filesystem::path& path);

  absl::StatusOr<std::vector<Row>> Query(std::string_view sql,
                                         const std::vector<Value>& values = {});
  absl::Status Execute(std::string_view sql, const std::vector<Value>& values = {}) {
    return Query(sql, values).status();
  }
  // Commits what `work` did if it succeeds, and otherwise undoes it.
  absl::Status Transact(const std::function<absl::Status()>& work);
  const std::filesystem::path& path() const { return path_; }

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)>;

  absl::StatusOr<sqlite3_stmt*> Prepared(std::string_view sql);
  absl::Status LastError() const;

  std::filesystem::path path_;
  std::unique_ptr<sqlite3, decltype(&sqlite3_close_v2)> connection_{nullptr, &sqlite3_close_v2};
  std::map<std::string, Statement, std::less<>> statements_;
};

}  // namespace vtrain::server
