#include "store/catch_up.h"

#include <sys/stat.h>

#include <algorithm>
#include <map>

#include "base/clock.h"
#include "journal/layout.h"
#include "journal/sealing.h"
#include "store/journal_indexer.h"

namespace stepwatch::store {
namespace {

// Bounds the work that a crash repeats, and the time for which other commands wait.
constexpr int64_t kTransactionNs = kNanosPerSecond / 4;

// Changes whenever a journal is added to the run or removed. 0 while the folder is so fresh that
// a further change could fall within the same tick of the filesystem's clock.
int64_t stamp_of(const fs::path& run_folder) {
  constexpr int64_t kFreshNs = 2 * kNanosPerSecond;
  struct stat status{};
  if (::stat(run_folder.c_str(), &status) != 0) return 0;
  const int64_t changed_ns = status.st_ctim.tv_sec * kNanosPerSecond + status.st_ctim.tv_nsec;
  return unix_ns() - changed_ns < kFreshNs ? 0 : changed_ns;
}

class CatchUp {
 public:
  CatchUp(Database& database, fs::path directory)
      : database_(database), directory_(std::move(directory)), tombstones_(directory_) {}

  std::vector<Unreadable> run(const FolderFilter& wanted, const Interlude& interlude) {
    std::map<std::string, int64_t> settled;
    for (Query row = database_.query("SELECT folder, settled_stamp FROM runs"); row.step();) {
      settled[row.text(0)] = row.integer(1);
    }
    for (const std::string& folder : list_folder(journal::runs_folder(directory_))) {
      if (!folder.starts_with('.')) settled.try_emplace(folder, 0);
    }
    for (const auto& [folder, settled_stamp] : settled) {
      if (!wanted(folder)) continue;
      const int64_t stamp = stamp_of(journal::runs_folder(directory_) / folder);
      if (stamp != 0 && stamp == settled_stamp) continue;
      while (!index_run(folder, stamp)) {
        commit();
        if (interlude) interlude(folder);
      }
    }
    commit();
    return std::move(unreadable_);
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
    for (const fs::path& journal : std::exchange(abandoned_, {})) {
      try {
        if (!is_marked_read_only(journal)) journal::seal_abandoned(journal);
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
        // Sealing only saves space, and this reader may have no right to write.
      }
    }
  }

  // Returns false if it stopped early to let the transaction end. Other processes may act between
  // transactions, so each call starts from what the index says.
  bool index_run(const std::string& folder, int64_t stamp) {
    begin();
    const fs::path path = journal::runs_folder(directory_) / folder;
    std::vector<std::string> present;
    try {
      present = journal::list_journals(path);
    } catch (const std::system_error& error) {
      unreadable_.push_back({folder, error.what()});
      return true;
    }
    const auto removed = tombstones_.journals_of(folder);
    std::erase_if(present, [&](const std::string& name) { return removed.contains(name); });

    int64_t run = find_run(folder);
    std::map<std::string, Known> known = journals_of(run);
    const bool some_vanished = std::ranges::any_of(known, [&](const auto& entry) {
      return !std::ranges::binary_search(present, entry.first);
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
        if (!index_journal(run, journal, path / name)) return false;
        caught_up_.insert(journal.id);
        if (commit_is_due()) return false;
      }
      all_closed &= journal.closed;
    }
    database_.execute("UPDATE runs SET settled_stamp = ?1 WHERE id = ?2 AND settled_stamp != ?1",
                      all_closed ? stamp : 0, run);
    return true;
  }

  // Returns false if there is more to read.
  bool index_journal(int64_t run, Known& known, const fs::path& path) {
    using journal::WriterState;
    JournalIndexer indexer(database_, packer_, run, known.id);
    JournalState& state = indexer.state();
    const journal::Visitor visitor = indexer.visitor();
    bool more = false;
    try {
      // Both are looked at before the read that they make final.
      const bool arriving = fs::exists(journal::arriving_marker(path));
      const bool sealed = journal::is_fully_sealed(path);
      const uint32_t last_segment = last_segment_at_start(known.id, path);
      do {
        more = journal::read_segment(
                   path, state.offset,
                   arriving ? WriterState::kBeingShipped : WriterState::kMayBeAlive, visitor) &&
               state.offset.segment <= last_segment;
      } while (more && !commit_is_due());

      const auto& header = indexer.header();
      if (!more && sealed && state.end) {
        known.closed = true;
      } else if (!more && header &&
                 liveness(header->machine, header->process, state.last_unix_ns) ==
                     Liveness::kDead) {
        state.writer_gone = true;
        if (!arriving && !fs::exists(journal::arriving_marker(path))) {
          journal::read_journal(path, state.offset, WriterState::kGone, visitor);
          known.closed = true;
          abandoned_.push_back(path);
        }
      }
    } catch (const journal::NewerFormat& error) {
      unreadable_.push_back({path.parent_path().filename(), error.what()});
      more = false;
    } catch (const std::system_error& error) {
      unreadable_.push_back({path.parent_path().filename(), error.what()});
      more = false;
    }
    indexer.save(known.closed);
    return !more;
  }

  // A writer can be faster than the indexer, which must still come to an end.
  uint32_t last_segment_at_start(int64_t journal, const fs::path& path) {
    const auto [entry, added] = last_segments_.try_emplace(journal, 0);
    if (added) {
      const std::vector<uint32_t> segments = journal::list_segments(path);
      entry->second = segments.empty() ? 0 : segments.back() + 1;
    }
    return entry->second;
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
    }
    database_.execute("DELETE FROM journals WHERE run = ?", run);
    database_.execute("DELETE FROM series WHERE run = ?", run);
    database_.execute("DELETE FROM runs WHERE id = ?", run);
    forgot_runs_ = true;
  }

  Database& database_;
  const fs::path directory_;
  const journal::Tombstones tombstones_;
  journal::Packer packer_;
  std::optional<Transaction> transaction_;
  int64_t began_ns_ = 0;
  bool forgot_runs_ = false;
  std::set<int64_t> caught_up_;
  std::map<int64_t, uint32_t> last_segments_;
  std::vector<fs::path> abandoned_;
  std::vector<Unreadable> unreadable_;
};

}  // namespace

std::vector<Unreadable> catch_up(Database& database, const fs::path& directory,
                                 const FolderFilter& wanted, const Interlude& interlude) {
  return CatchUp(database, directory).run(wanted, interlude);
}

}  // namespace stepwatch::store
