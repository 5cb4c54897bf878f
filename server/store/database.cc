#include "server/store/database.h"

#include <absl/cleanup/cleanup.h>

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
  return sqlite3_bind_blob64(statement, position, bytes.empty() ? "" : bytes.data(), bytes.size(),
                             SQLITE_STATIC);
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

absl::StatusOr<sqlite3_stmt*> Database::Prepared(std::string_view sql) {
  if (const auto found = statements_.find(sql); found != statements_.end()) {
    return found->second.get();
  }
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(connection_.get(), sql.data(), static_cast<int>(sql.size()), &statement,
                         nullptr) != SQLITE_OK) {
    return LastError();
  }
  statements_.emplace(sql, Statement(statement, &sqlite3_finalize));
  return statement;
}

absl::StatusOr<std::vector<Database::Row>> Database::Query(std::string_view sql,
                                                           const std::vector<Value>& values) {
  VT_ASSIGN_OR_RETURN(sqlite3_stmt * statement, Prepared(sql));
  const absl::Cleanup reset = [statement] { sqlite3_reset(statement); };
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
  const std::string message = absl::StrCat(path_.string(), ": ", sqlite3_errmsg(connection_.get()));
  const int code = sqlite3_errcode(connection_.get());
  if (code == SQLITE_FULL) return absl::ResourceExhaustedError(message);
  return code == SQLITE_IOERR || code == SQLITE_CORRUPT ? Damaged(message)
                                                        : absl::InternalError(message);
}

}  // namespace vtrain::server
