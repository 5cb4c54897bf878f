#include "server/store/migrations.h"

#include <array>

#include "common/status.h"
#include "vtrain/v1/job.pb.h"

namespace vtrain::server {
namespace {

absl::Status ExecuteAll(Database& database, std::initializer_list<const char*> statements) {
  for (const char* statement : statements) VT_RETURN_IF_ERROR(database.Execute(statement));
  return absl::OkStatus();
}

// Jobs and events are stored as their Protobuf messages, so only what is searched needs a column.
absl::Status CreateTables(Database& database) {
  return ExecuteAll(
      database,
      {"CREATE TABLE jobs (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, "
       "request_id TEXT UNIQUE, state INTEGER NOT NULL, job BLOB NOT NULL)",
       "CREATE INDEX jobs_by_state ON jobs (state)",
       "CREATE TABLE events (job_id TEXT NOT NULL, cursor INTEGER NOT NULL, event BLOB NOT NULL, "
       "PRIMARY KEY (job_id, cursor)) WITHOUT ROWID"});
}

absl::Status AddOwnersAndSupervision(Database& database) {
  VT_RETURN_IF_ERROR(
      ExecuteAll(database, {"ALTER TABLE jobs ADD COLUMN owner TEXT NOT NULL DEFAULT 'anonymous'",
                            "ALTER TABLE jobs ADD COLUMN name TEXT NOT NULL DEFAULT ''",
                            "ALTER TABLE jobs ADD COLUMN supervision BLOB NOT NULL DEFAULT x''"}));
  VT_ASSIGN_OR_RETURN(const auto ids, database.Query("SELECT id FROM jobs"));
  for (const Database::Row& id : ids) {
    VT_ASSIGN_OR_RETURN(const auto rows,
                        database.Query("SELECT job FROM jobs WHERE id = ?", {id[0]}));
    v1::Job job;
    if (!job.ParseFromString(rows[0][0])) return Damaged("the record of ", id[0], " is damaged");
    job.set_owner("anonymous");
    VT_RETURN_IF_ERROR(
        database.Execute("UPDATE jobs SET name = ?, job = ? WHERE id = ?",
                         {job.spec().name(), Database::Blob{job.SerializeAsString()}, id[0]}));
  }
  return ExecuteAll(database, {"CREATE INDEX jobs_by_name ON jobs (name, owner, state)",
                               "CREATE INDEX jobs_to_filter ON jobs (number, state, owner, name)"});
}

// Entry n makes version n + 1. Released entries never change.
constexpr std::array kMigrations{CreateTables, AddOwnersAndSupervision};

}  // namespace

absl::Status Migrate(Database& database) {
  VT_ASSIGN_OR_RETURN(const auto rows, database.Query("PRAGMA user_version"));
  size_t version = std::stoul(rows[0][0]);
  if (version > kMigrations.size()) {
    return Refused(database.path().string(), " was written by a newer vtrain");
  }
  VT_RETURN_IF_ERROR(database.Execute("PRAGMA journal_mode = WAL"));
  for (; version < kMigrations.size(); ++version) {
    VT_RETURN_IF_ERROR(database.Transact([&] {
      VT_RETURN_IF_ERROR(kMigrations[version](database));
      return database.Execute(absl::StrCat("PRAGMA user_version = ", version + 1));
    }));
  }
  return absl::OkStatus();
}

}  // namespace vtrain::server
