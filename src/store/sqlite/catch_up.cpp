#include "store/sqlite/catch_up.h"

#include <algorithm>
#include <map>

#include "base/clock.h"
#include "store/journal_tracker.h"
#include "store/sqlite/block_tables.h"
#include "store/sqlite/sqlite_sink.h"

namespace stepwatch::store {
namespace {

// Bounds the work that a crash repeats, and the time for which other commands wait.
constexpr int64_t kTransactionNs = kNanosPerSecond / 4;

class CatchUp {
 public:
  CatchUp(Database& database, const fs::path& directory)
      : database_(database), tracker_(directory) {}

  CatchUpReport run(const FolderFilter& wanted, const BetweenCommits& between_commits) {
    std::map<std::string, int64_t> closed_versions;
    for (Query row = database_.query("SELECT folder, closed_version FROM runs"); row.step();) {
      closed_versions[row.text(0)] = row.integer(1);
    }
    for (const std::string& folder : tracker_.run_folders()) closed_versions.try_emplace(folder, 0);
    for (const auto& [folder, closed_version] : closed_versions) {
      if (!wanted(folder)) continue;
      const int64_t version = tracker_.version_of(folder);
      if (version != 0 && version == closed_version) continue;
      while (!index_run(folder, version)) {
        commit();
        if (!between_commits || between_commits(folder)) continue;
        tracker_.leave_behind(folder);
        break;
      }
    }
    commit();
    return tracker_.take_report();
  }

 private:
  struct Known {
    int64_t id;
    bool closed;
  };

  void begin() {
    if (transaction_) return;
    transaction_.emplace(database_, Transaction::Mode::kWrite);
    began_ns_ = monotonic_ns();
  }

  bool commit_is_due() const { return monotonic_ns() - began_ns_ > kTransactionNs; }

  void commit() {
    if (!transaction_) return;
    if (std::exchange(forgot_runs_, false)) database_.execute_script("PRAGMA incremental_vacuum");
    transaction_->commit();
    transaction_.reset();
    tracker_.seal_abandoned();
  }

  // Returns false if it stopped early to let the transaction end. Other processes may act between
  // transactions, so each call starts from what the index says.
  bool index_run(const std::string& folder, int64_t version) {
    begin();
    const auto listed = tracker_.journals_of(folder);
    if (!listed) return true;
    const std::vector<std::string>& present = *listed;

    int64_t run = find_run(folder);
    std::map<std::string, Known> known = journals_of(run);
    const bool some_vanished = std::ranges::any_of(known, [&](const auto& entry) {
      return !std::ranges::binary_search(present, entry.first) ||
             tracker_.has_gone_back(folder, entry.first, [&] { return state_of(entry.second.id); });
    });
    if (run != 0 && (some_vanished || present.empty())) {
      forget_run(std::exchange(run, 0), std::exchange(known, {}));
    }
    if (present.empty()) return true;
    if (run == 0) {
      database_.execute("INSERT INTO runs(folder) VALUES(?)", folder);
      run = database_.last_id();
    }

    bool all_closed = true;
    for (const std::string& name : present) {
      if (!known.contains(name)) {
        database_.execute("INSERT INTO journals(run, folder) VALUES(?, ?)", run, name);
        known[name] = {database_.last_id(), false};
      }
      Known& journal = known[name];
      if (!journal.closed && !caught_up_.contains(journal.id)) {
        SqliteSink sink(database_, packer_, run, journal.id);
        const auto reached = tracker_.follow(folder, name, sink, [&] { return commit_is_due(); });
        if (reached == JournalTracker::Reached::kPause) return false;
        journal.closed = reached == JournalTracker::Reached::kClosed;
        caught_up_.insert(journal.id);
        if (commit_is_due()) return false;
      }
      all_closed &= journal.closed;
    }
    database_.execute("UPDATE runs SET closed_version = ?1 WHERE id = ?2 AND closed_version != ?1",
                      all_closed ? version : 0, run);
    return true;
  }

  std::string state_of(int64_t journal) {
    Query row = database_.query("SELECT state FROM journals WHERE id = ?", journal);
    return row.step() ? row.text(0) : "{}";
  }

  int64_t find_run(const std::string& folder) {
    Query row = database_.query("SELECT id FROM runs WHERE folder = ?", folder);
    return row.step() ? row.integer(0) : 0;
  }

  std::map<std::string, Known> journals_of(int64_t run) {
    std::map<std::string, Known> known;
    Query row = database_.query("SELECT folder, id, closed FROM journals WHERE run = ?", run);
    while (row.step()) known[row.text(0)] = {row.integer(1), row.integer(2) != 0};
    return known;
  }

  void forget_run(int64_t run, const std::map<std::string, Known>& journals) {
    for (const auto& [name, journal] : journals) {
      delete_blocks_of(database_, journal.id);
      database_.execute("DELETE FROM names WHERE journal = ?", journal.id);
      database_.execute("DELETE FROM fields WHERE journal = ?", journal.id);
      database_.execute("DELETE FROM events WHERE journal = ?", journal.id);
      database_.execute("DELETE FROM texts WHERE journal = ?", journal.id);
    }
    database_.execute("DELETE FROM journals WHERE run = ?", run);
    database_.execute(
        "DELETE FROM beginnings WHERE series IN (SELECT id FROM series WHERE run = ?)", run);
    database_.execute("DELETE FROM series WHERE run = ?", run);
    database_.execute("DELETE FROM cache WHERE run = ?", run);
    database_.execute("DELETE FROM runs WHERE id = ?", run);
    forgot_runs_ = true;
  }

  Database& database_;
  JournalTracker tracker_;
  journal::Packer packer_;
  std::optional<Transaction> transaction_;
  int64_t began_ns_ = 0;
  bool forgot_runs_ = false;
  std::set<int64_t> caught_up_;
};

}  // namespace

CatchUpReport catch_up(Database& database, const fs::path& directory, const FolderFilter& wanted,
                       const BetweenCommits& between_commits) {
  return CatchUp(database, directory).run(wanted, between_commits);
}

}  // namespace stepwatch::store
