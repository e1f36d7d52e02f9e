#include <sqlite3.h>

#include <memory>

#include "base/error.h"
#include "importers/mlflow.h"
#include "importers/times.h"

namespace stepwatch::importers {
namespace {

class Database {
 public:
  explicit Database(fs::path path) : path_(std::move(path)) {
    sqlite3* connection = nullptr;
    sqlite3_open_v2(fs::absolute(path_).c_str(), &connection, SQLITE_OPEN_READONLY, nullptr);
    connection_.reset(connection, sqlite3_close);
    sqlite3_busy_timeout(connection, 10'000);
  }

  // `run` is bound to the statement's parameter, if it has one.
  void for_each_row(const char* query, const std::string& run,
                    const std::function<void(sqlite3_stmt*)>& visit) const {
    sqlite3_stmt* statement = nullptr;
    int result = sqlite3_prepare_v2(connection_.get(), query, -1, &statement, nullptr);
    const std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> owner(statement,
                                                                           sqlite3_finalize);
    if (result == SQLITE_OK) {
      sqlite3_bind_text(statement, 1, run.c_str(), -1, SQLITE_STATIC);
      while ((result = sqlite3_step(statement)) == SQLITE_ROW) visit(statement);
    }
    if (result != SQLITE_DONE)
      fail("{}: this cannot be read as MLflow's store: {}", path_.string(),
           sqlite3_errmsg(connection_.get()));
  }

 private:
  fs::path path_;
  std::shared_ptr<sqlite3> connection_;
};

std::string text_at(sqlite3_stmt* row, int column) {
  const unsigned char* const text = sqlite3_column_text(row, column);
  return {text, text + sqlite3_column_bytes(row, column)};
}

MetricLogs read_database_run(const Database& database, MlflowRun run) {
  database.for_each_row(
      "SELECT key, value FROM params WHERE run_uuid = ?", run.id,
      [&](sqlite3_stmt* row) { run.parameters[text_at(row, 0)] = text_at(row, 1); });
  database.for_each_row("SELECT key, value FROM tags WHERE run_uuid = ?", run.id,
                        [&](sqlite3_stmt* row) { run.tags[text_at(row, 0)] = text_at(row, 1); });
  MetricLogs logs;
  MetricLog& log = logs[run.id] = begin_log(run);
  MetricLog::Part& part = log.parts[0];
  database.for_each_row(
      "SELECT key, step, timestamp, value, is_nan FROM metrics WHERE run_uuid = ? ORDER BY "
      "timestamp, step, key",
      run.id, [&](sqlite3_stmt* row) {
        ++log.rows;
        log.add(
            part, text_at(row, 0), sqlite3_column_int64(row, 1),
            unix_ns_from(sqlite3_column_double(row, 2)).value_or(part.start_unix_ns.value_or(0)),
            sqlite3_column_int(row, 4) != 0 ? NAN : sqlite3_column_double(row, 3));
      });
  return logs;
}

}  // namespace

Sources find_runs_in_mlflow_database(const fs::path& file) try {
  const Database database(file);
  Sources sources;
  database.for_each_row(
      "SELECT run_uuid, r.name, e.name, status, start_time, end_time FROM runs r JOIN experiments "
      "e USING (experiment_id)"
      " WHERE r.lifecycle_stage != 'deleted' AND e.lifecycle_stage != 'deleted' ORDER BY "
      "start_time, run_uuid",
      "", [&](sqlite3_stmt* row) {
        const MlflowRun run{text_at(row, 0),
                            text_at(row, 1),
                            text_at(row, 2),
                            text_at(row, 3),
                            sqlite3_column_double(row, 4),
                            sqlite3_column_double(row, 5)};
        sources.push_back({file, std::bind_front(read_database_run, database, run)});
      });
  if (sources.empty()) fail("{}: this store of MLflow's has no runs", file.string());
  return sources;
} catch (const Error& error) {
  return {{file, [why = std::string(error.what())]() -> MetricLogs { throw Error(why); }}};
}

}  // namespace stepwatch::importers
