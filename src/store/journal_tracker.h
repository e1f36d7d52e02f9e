#pragma once

#include <map>
#include <set>

#include "journal/layout.h"
#include "store/journal_indexer.h"

namespace stepwatch::store {

// The run directory as one catch-up sees it, whatever the store: which journals there are, how far
// to read each, and whether its writer has gone.
class JournalTracker {
 public:
  explicit JournalTracker(const fs::path& directory)
      : runs_(journal::runs_folder(directory)), tombstones_(directory) {}

  std::vector<std::string> run_folders() const;

  // Changes whenever a journal is added to the run or removed, or the run is restored. 0 while the
  // folder is so fresh that a further change could fall within the same tick of the filesystem's
  // clock.
  int64_t version_of(const std::string& run_folder) const;

  // Sorted, without deleted ones. Nothing if the folder cannot be read.
  std::optional<std::vector<std::string>> journals_of(const std::string& run_folder);

  // Whether the journal holds less than has been indexed of it, as after a restore from an older
  // copy. `saved_state` is called only if the journal's folder has changed.
  bool has_gone_back(const std::string& run_folder, const std::string& journal,
                     const std::function<std::string()>& saved_state) const;

  enum class Reached {
    kPause,   // there is more to read
    kTail,    // all that had been written when it was first looked at
    kClosed,  // it will never be read again
  };

  // Feeds `sink` what is new, and then the state. Asks `should_pause` between segments.
  Reached follow(const std::string& run_folder, const std::string& journal, JournalSink& sink,
                 const std::function<bool()>& should_pause);

  // Seals what dead writers left. For after their rows are committed.
  void seal_abandoned();

  void leave_behind(const std::string& run_folder) { report_.behind.insert(run_folder); }
  CatchUpReport take_report() { return std::move(report_); }

 private:
  Reached read_new(const fs::path& path, JournalIndexer& indexer,
                   const std::function<bool()>& should_pause);
  uint32_t last_segment_at_start(const fs::path& path);

  const fs::path runs_;
  const journal::Tombstones tombstones_;
  std::map<std::string, uint32_t> last_segments_;
  std::vector<fs::path> abandoned_;
  CatchUpReport report_;
};

}  // namespace stepwatch::store
