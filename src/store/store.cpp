#include "store/store.h"

#include "store/index_file.h"

namespace stepwatch::store {

void Store::read(const FolderFilter& wanted, const std::function<void()>& reader,
                 const Interlude& interlude) {
  // The connection lasts for one read, so it never crosses a fork or outlives a deleted index.
  const fs::path path = choose_index_path(directory_);
  const auto attempt = [&](bool catches_up) {
    const std::unique_ptr<Store, void (*)(Store*)> closer(
        this, [](Store* store) { store->database_.reset(); });
    if (!catches_up) unreadable_ = await_index_();
    database_ = open_index(path);
    if (catches_up) unreadable_ = catch_up(*database_, directory_, wanted, interlude);
    const Transaction snapshot(*database_, Transaction::Mode::kRead);
    reader();
  };
  try {
    attempt(!await_index_ || path.empty());
  } catch (const SqliteError& error) {
    if (!error.is_corruption()) throw;
    discard_index(path);
    attempt(true);
  }
}

std::vector<std::string> Store::damage() {
  std::vector<std::string> damage;
  Query row = database_->query("SELECT state FROM journals WHERE damaged LIMIT 10");
  while (row.step()) damage.push_back(decode_state(row.bytes(0)).damage.front());
  return damage;
}

std::vector<RunEntry> Store::runs() {
  std::vector<RunEntry> runs;
  Query row = database_->query(
      "SELECT id, folder, project, name, settled_stamp FROM runs WHERE name IS NOT NULL ORDER BY "
      "project, name");
  while (row.step())
    runs.push_back({row.integer(0), row.text(1), row.text(2), row.text(3), row.integer(4)});
  return runs;
}

std::vector<JournalEntry> Store::journals(int64_t run) {
  std::vector<JournalEntry> journals;
  Query row = database_->query(
      "SELECT id, header, state FROM journals WHERE run = ? AND header IS NOT NULL", run);
  while (row.step()) {
    if (auto header = journal::decode_header(row.bytes(1))) {
      journals.push_back({row.integer(0), std::move(*header), decode_state(row.bytes(2))});
    }
  }
  return journals;
}

std::vector<Field> Store::fields(int64_t journal, journal::DocumentKind kind) {
  std::vector<Field> fields;
  Query row = database_->query("SELECT key, time, json FROM fields WHERE journal = ? AND kind = ?",
                               journal, static_cast<int>(kind));
  while (row.step()) fields.push_back({row.text(0), row.integer(1), row.text(2)});
  return fields;
}

std::vector<Event> Store::events(int64_t journal, const std::optional<std::string>& name) {
  std::vector<Event> events;
  Query row = name ? database_->query(
                         "SELECT about, step, time, name, data FROM events"
                         " WHERE journal = ? AND name = ? ORDER BY rowid",
                         journal, *name)
                   : database_->query(
                         "SELECT about, step, time, name, data FROM events"
                         " WHERE journal = ? ORDER BY rowid",
                         journal);
  while (row.step()) {
    events.push_back({static_cast<int32_t>(row.integer(0)), row.integer(1), row.integer(2),
                      row.text(3), row.text(4)});
  }
  return events;
}

int64_t Store::highest_step(int64_t journal) {
  Query row = database_->query("SELECT max(max_step) FROM blocks WHERE journal = ?", journal);
  return row.step() && !row.is_null(0) ? row.integer(0) : journal::kAbsent;
}

std::vector<std::string> Store::keys(int64_t run) {
  std::vector<std::string> keys;
  Query row = database_->query("SELECT key FROM series WHERE run = ? ORDER BY key", run);
  while (row.step()) keys.push_back(row.text(0));
  return keys;
}

bool Store::has_key(int64_t run, const std::string& key) {
  return database_->query("SELECT 1 FROM series WHERE run = ? AND key = ?", run, key).step();
}

std::vector<ChunkInfo> Store::chunks(int64_t run, const std::string& key) {
  Query row = database_->query("SELECT id FROM series WHERE run = ? AND key = ?", run, key);
  return row.step() ? list_chunks(*database_, row.integer(0)) : std::vector<ChunkInfo>();
}

}  // namespace stepwatch::store
