#include "server/store/database.h"

#include "common/status.h"

namespace vtrain::server {
namespace {

int Bind(sqlite3_stmt* statement, int position, const Database::Value& value) {
  if (const auto* number = std::get_if<int64_t>(&value)) {
    return sqlite3_bind_int64(statement, position, *number);
  }
  if (const auto* text = std::get_if<std::string_view>(&value)) {
    return sqlite3_bind_text64(statement, position, text->empty() ? "" : text->data(), text->size(),
                               SQLITE_STATIC, SQLITE_UTF8);
  }
  const std::string_view bytes = std::get<Database::Blob>(value).bytes;
  return sqlite3_bind_blob64(statement, position, bytes.data(), bytes.size(), SQLITE_STATIC);
}

}  // namespace

absl::StatusOr<Database> Database::Open(const std::filesystem::path& path) {
  constexpr int kBusyMilliseconds = 5000;
  Database database;
  database.path_ = path;
  sqlite3* connection = nullptr;
  const int opened = sqlite3_open(path.c_str(), &connection);
  database.connection_.reset(connection);
  if (opened != SQLITE_OK) return database.LastError();
  sqlite3_busy_timeout(connection, kBusyMilliseconds);
  return database;
}

absl::StatusOr<std::vector<Database::Row>> Database::Query(const char* sql,
                                                           const std::vector<Value>& values) {
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(connection_.get(), sql, -1, &statement, nullptr) != SQLITE_OK) {
    return LastError();
  }
  const std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> owner(statement,
                                                                         &sqlite3_finalize);
  for (int position = 1; const Value& value : values) {
    if (Bind(statement, position++, value) != SQLITE_OK) return LastError();
  }
  std::vector<Row> rows;
  for (int result = 0; (result = sqlite3_step(statement)) != SQLITE_DONE;) {
    if (result != SQLITE_ROW) return LastError();
    Row& row = rows.emplace_back(sqlite3_column_count(statement));
    for (int column = 0; std::string& cell : row) {
      const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement, column));
      cell.assign(bytes, bytes + sqlite3_column_bytes(statement, column++));
    }
  }
  return rows;
}

absl::Status Database::Transact(const std::function<absl::Status()>& work) {
  VT_RETURN_IF_ERROR(Execute("BEGIN IMMEDIATE"));
  absl::Status result = work();
  if (result.ok()) result = Execute("COMMIT");
  // SQLite may have rolled back by itself already.
  if (!result.ok()) Execute("ROLLBACK").IgnoreError();
  return result;
}

absl::Status Database::LastError() const {
  return absl::InternalError(absl::StrCat(path_.string(), ": ", sqlite3_errmsg(connection_.get())));
}

}  // namespace vtrain::server
