#include "store/sqlite/index_file.h"

#include <unistd.h>

#include <chrono>
#include <thread>

#include "base/text.h"
#include "journal/layout.h"

namespace stepwatch::store {
namespace {

// The number changes with the schema or with anything derived into it. Releases that differ keep
// separate indexes, each built from the journals.
constexpr std::string_view kIndexName = "index-4.sqlite";

constexpr std::chrono::seconds kLockDeadline{600};

constexpr const char* kSchema = R"(
CREATE TABLE runs(
  id INTEGER PRIMARY KEY AUTOINCREMENT, folder TEXT NOT NULL UNIQUE, project TEXT, name TEXT,
  closed_version INTEGER NOT NULL DEFAULT 0);
CREATE TABLE journals(
  id INTEGER PRIMARY KEY AUTOINCREMENT, run INTEGER NOT NULL, folder TEXT NOT NULL,
  closed INTEGER NOT NULL DEFAULT 0, damaged INTEGER NOT NULL DEFAULT 0,
  state TEXT NOT NULL DEFAULT '{}', header TEXT, UNIQUE(run, folder));
CREATE INDEX damaged_journals ON journals(id) WHERE damaged;
CREATE TABLE names(
  journal INTEGER NOT NULL, id INTEGER NOT NULL, payload BLOB NOT NULL, UNIQUE(journal, id));
CREATE TABLE series(
  id INTEGER PRIMARY KEY, run INTEGER NOT NULL, key TEXT NOT NULL, rows INTEGER NOT NULL,
  UNIQUE(run, key));
CREATE TABLE beginnings(
  series INTEGER, journal INTEGER, about INTEGER, first_order INTEGER NOT NULL,
  step INTEGER NOT NULL, PRIMARY KEY(series, journal, about)) WITHOUT ROWID;
CREATE TABLE totals(
  journal INTEGER PRIMARY KEY, span_rows INTEGER NOT NULL, highest_step INTEGER NOT NULL);
CREATE TABLE blocks(
  id INTEGER PRIMARY KEY, journal INTEGER NOT NULL, layout INTEGER NOT NULL, kind INTEGER NOT NULL,
  about INTEGER NOT NULL, phase TEXT NOT NULL, rows INTEGER NOT NULL, first_order INTEGER NOT NULL,
  first_step INTEGER NOT NULL, min_step INTEGER NOT NULL, max_step INTEGER NOT NULL,
  rising INTEGER NOT NULL, min_ns INTEGER NOT NULL, max_ns INTEGER NOT NULL, axes BLOB NOT NULL,
  detail BLOB NOT NULL);
CREATE INDEX blocks_by_layout ON blocks(journal, layout);
CREATE INDEX spans_by_step ON blocks(journal, max_step, min_step, rows) WHERE kind != 0;
CREATE TABLE chunks(
  id INTEGER PRIMARY KEY, series INTEGER NOT NULL, rows INTEGER NOT NULL,
  min_step INTEGER NOT NULL, max_step INTEGER NOT NULL, min_ns INTEGER, max_ns INTEGER,
  min REAL, max REAL, last REAL, words BLOB NOT NULL);
CREATE INDEX chunks_by_step ON chunks(series, max_step, min_step, rows);
CREATE INDEX chunks_by_time ON chunks(series, max_ns, min_ns, rows) WHERE max_ns IS NOT NULL;
CREATE TABLE fields(
  journal INTEGER NOT NULL, kind INTEGER NOT NULL, key TEXT NOT NULL, time INTEGER NOT NULL,
  json TEXT NOT NULL, UNIQUE(journal, kind, key));
CREATE TABLE events(
  journal INTEGER NOT NULL, about INTEGER NOT NULL, step INTEGER NOT NULL, time INTEGER NOT NULL,
  name TEXT NOT NULL, data TEXT NOT NULL, by_user INTEGER NOT NULL);
CREATE INDEX events_by_journal ON events(journal);
CREATE INDEX events_by_name ON events(journal, name);
CREATE TABLE texts(
  journal INTEGER, is_profile INTEGER, ord INTEGER, stream INTEGER NOT NULL, step INTEGER NOT NULL,
  time INTEGER NOT NULL, text TEXT NOT NULL, PRIMARY KEY(journal, is_profile, ord)) WITHOUT ROWID;
CREATE INDEX profiles_by_step ON texts(journal, step) WHERE is_profile = 1;
CREATE TABLE cache(
  run INTEGER NOT NULL, topic TEXT NOT NULL, value BLOB NOT NULL, UNIQUE(run, topic));
PRAGMA user_version = 1;
)";

// SQLite's locks are not safe on a network filesystem.
bool can_hold_index(const fs::path& folder) {
  if (filesystem_of(folder) == Filesystem::kNetwork) return false;
  try {
    create_folders_in(folder.parent_path(), folder);
  } catch (const std::system_error&) {
    return false;
  }
  const fs::path index = folder / kIndexName;
  return ::access(folder.c_str(), W_OK) == 0 &&
         (::access(index.c_str(), W_OK) == 0 || errno == ENOENT);
}

std::optional<fs::path> cache_folder() {
  if (const auto cache = environment("XDG_CACHE_HOME")) return fs::path(*cache) / "stepwatch";
  if (const auto home = environment("HOME")) return fs::path(*home) / ".cache" / "stepwatch";
  return std::nullopt;
}

bool has_schema(Database& database) {
  Query version = database.query("PRAGMA user_version");
  return version.step() && version.integer(0) != 0;
}

void prepare(Database& database) {
  if (has_schema(database)) return;
  database.execute_script("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL");
  Transaction transaction(database, Transaction::Mode::kWrite);
  if (!has_schema(database)) database.execute_script(kSchema);
  transaction.commit();
}

}  // namespace

fs::path choose_index_path(const fs::path& directory) {
  if (!fs::exists(journal::runs_folder(directory))) return {};
  if (!is_marked_read_only(directory) && can_hold_index(directory / "index")) {
    return directory / "index" / kIndexName;
  }
  const fs::path real = fs::canonical(directory);
  const std::string name = journal::run_folder_name(real.string(), real.filename().string());
  for (const auto find_folder : {cache_folder, private_local_folder}) {
    const auto folder = find_folder();
    if (folder && can_hold_index(*folder / name)) return *folder / name / kIndexName;
  }
  return {};
}

std::unique_ptr<Database> open_index(const fs::path& path) {
  auto database = std::make_unique<Database>(path.empty() ? "" : fs::absolute(path).string());
  sqlite3_busy_timeout(database->handle(), std::chrono::milliseconds(kLockDeadline).count());
  // Changing the journal mode does not wait for other connections as other statements do.
  for (const auto deadline = std::chrono::steady_clock::now() + kLockDeadline;;) {
    try {
      prepare(*database);
      break;
    } catch (const SqliteError& error) {
      if (!error.is_busy() || std::chrono::steady_clock::now() > deadline) throw;
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }
  database->execute_script("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 4194304");
  return database;
}

void discard_index(const fs::path& path) {
  if (path.empty()) return;
  for (const char* suffix : {"", "-wal", "-shm"}) fs::remove(path.string() + suffix);
}

}  // namespace stepwatch::store
