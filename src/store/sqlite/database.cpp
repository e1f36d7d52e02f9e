#include "store/sqlite/database.h"

namespace stepwatch::store {

bool Query::step() {
  const int result = sqlite3_step(statement_);
  if (result != SQLITE_ROW && result != SQLITE_DONE) database_.throw_last_error();
  return result == SQLITE_ROW;
}

std::string_view Query::bytes(int column) const {
  const auto* const data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {data, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

void Query::bind(int index, std::string_view text) {
  sqlite3_bind_text64(statement_, index, text.empty() ? "" : text.data(), text.size(),
                      SQLITE_TRANSIENT, SQLITE_UTF8);
}

void Query::bind(int index, Blob blob) {
  sqlite3_bind_blob64(statement_, index, blob.bytes.empty() ? "" : blob.bytes.data(),
                      blob.bytes.size(), SQLITE_TRANSIENT);
}

Database::Database(const std::string& path) : path_(path), connection_(nullptr, sqlite3_close) {
  sqlite3* connection = nullptr;
  const int result =
      sqlite3_open_v2(path.c_str(), &connection,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(connection);
  if (result != SQLITE_OK) throw_last_error();
}

void Database::execute_script(const char* sql) const {
  if (sqlite3_exec(handle(), sql, nullptr, nullptr, nullptr) != SQLITE_OK) throw_last_error();
}

void Database::throw_last_error() const {
  throw SqliteError(sqlite3_errcode(handle()),
                    fmt::format("index {}: {}", path_, sqlite3_errmsg(handle())));
}

sqlite3_stmt* Database::prepared(const char* sql) {
  auto entry = statements_.find(sql);
  if (entry == statements_.end()) {
    sqlite3_stmt* statement = nullptr;
    if (sqlite3_prepare_v2(handle(), sql, -1, &statement, nullptr) != SQLITE_OK) throw_last_error();
    entry = statements_.emplace(sql, StatementPointer(statement, sqlite3_finalize)).first;
  }
  return entry->second.get();
}

Transaction::Transaction(Database& database, Mode mode) : database_(database) {
  database_.execute_script(mode == Mode::kWrite ? "BEGIN IMMEDIATE" : "BEGIN");
}

Transaction::~Transaction() {
  if (open_) sqlite3_exec(database_.handle(), "ROLLBACK", nullptr, nullptr, nullptr);
}

void Transaction::commit() {
  database_.execute_script("COMMIT");
  open_ = false;
}

}  // namespace stepwatch::store
