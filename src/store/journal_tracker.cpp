#include "store/journal_tracker.h"

#include <sys/stat.h>

#include <mutex>
#include <unordered_map>

#include "base/clock.h"
#include "journal/joined.h"
#include "journal/sealing.h"

namespace stepwatch::store {
namespace {

// When a file or a folder's list last changed, which no program can set back. 0 if it does not
// exist.
int64_t changed_unix_ns(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) != 0
             ? 0
             : status.st_ctim.tv_sec * kNanosPerSecond + status.st_ctim.tv_nsec;
}

// Answers that hold until a folder changes. They spare a server most of its looks at the disk.
template <typename Answer>
class UntilChanged {
 public:
  Answer get(const std::string& folder, int64_t changed_ns,
             const std::function<Answer()>& work_out) {
    std::unique_lock lock(mutex_);
    if (const auto known = answers_.find(folder);
        known != answers_.end() && known->second.first == changed_ns)
      return known->second.second;
    lock.unlock();
    Answer answer = work_out();
    lock.lock();
    if (answers_.size() >= kMostFolders) answers_.clear();
    answers_[folder] = {changed_ns, answer};
    return answer;
  }

 private:
  static constexpr size_t kMostFolders = 200'000;
  std::mutex mutex_;
  std::unordered_map<std::string, std::pair<int64_t, Answer>> answers_;
};

bool reaches(const fs::path& journal, journal::Offset offset) {
  if (offset.byte == 0)
    return offset.segment == 0 || journal::is_sealed(journal, offset.segment - 1) ||
           !journal::list_segments(journal, offset.segment).empty();
  if (journal::is_sealed(journal, offset.segment)) return true;
  const auto raw = File::open_existing(journal::raw_path(journal, offset.segment));
  std::string last_word;
  if (!raw ||
      raw->read_at(offset.byte - sizeof(uint64_t), sizeof(uint64_t), last_word) < sizeof(uint64_t))
    return false;
  if (!journal::is_all_zero(last_word)) return true;
  journal::Offset end{offset.segment, 0};
  journal::read_segment(journal, end, journal::WriterState::kMayBeAlive,
                        {.on_record = [](auto&) {}});
  return end >= offset;
}

}  // namespace

std::vector<std::string> JournalTracker::run_folders() const {
  std::vector<std::string> folders = list_folder(runs_);
  std::erase_if(folders, [](const std::string& folder) { return folder.starts_with('.'); });
  return folders;
}

int64_t JournalTracker::version_of(const std::string& run_folder) const {
  constexpr int64_t kFreshNs = 2 * kNanosPerSecond;
  static auto& first_journals = *new UntilChanged<std::string>;
  const std::string folder = runs_.native() + "/" + run_folder;
  int64_t changed_ns = changed_unix_ns(folder);
  if (changed_ns == 0 || unix_ns() - changed_ns < kFreshNs) return 0;
  // A restore may touch only the journals' own folders. One rank's stands for all.
  const std::string journal = first_journals.get(folder, changed_ns, [&]() -> std::string {
    std::error_code unreadable;
    std::string chosen;
    for (const auto& entry : fs::directory_iterator(folder, unreadable)) {
      if (entry.path().filename().native().starts_with("rank0-"))
        chosen = std::max(chosen, entry.path().native());
    }
    return chosen;
  });
  changed_ns = std::max(changed_ns, changed_unix_ns(journal));
  return unix_ns() - changed_ns < kFreshNs ? 0 : changed_ns;
}

std::optional<std::vector<std::string>> JournalTracker::journals_of(
    const std::string& run_folder) try {
  std::vector<std::string> present = journal::list_journals(runs_ / run_folder);
  const auto removed = tombstones_.journals_of(run_folder);
  std::erase_if(present, [&](const std::string& name) { return removed.contains(name); });
  return present;
} catch (const std::system_error& error) {
  report_.unreadable.push_back({run_folder, error.what()});
  return std::nullopt;
}

bool JournalTracker::has_gone_back(const std::string& run_folder, const std::string& journal,
                                   const std::function<std::string()>& saved_state) const try {
  static auto& checked = *new UntilChanged<bool>;
  const fs::path path = runs_ / run_folder / journal;
  const int64_t changed_ns = changed_unix_ns(path);
  bool has_less = false;
  checked.get(path, changed_ns, [&] {
    const JournalState state = decode_state(saved_state());
    // A filesystem's clock is coarser than the reader's.
    has_less = changed_ns > state.grew_at_reader_unix_ns - kNanosPerSecond / 50 &&
               !reaches(path, state.offset);
    return true;
  });
  return has_less;
} catch (const std::exception&) {
  return false;  // following the journal reports what is wrong with it
}

JournalTracker::Reached JournalTracker::follow(const std::string& run_folder,
                                               const std::string& journal, JournalSink& sink,
                                               const std::function<bool()>& should_pause) {
  JournalIndexer indexer(sink);
  Reached reached = Reached::kTail;
  try {
    reached = read_new(runs_ / run_folder / journal, indexer, should_pause);
  } catch (const journal::NewerFormat& error) {
    report_.unreadable.push_back({run_folder, error.what()});
  } catch (const std::system_error& error) {
    report_.unreadable.push_back({run_folder, error.what()});
  }
  indexer.save(reached == Reached::kClosed);
  if (indexer.has_grown_much()) report_.much_grown.insert(run_folder);
  return reached;
}

JournalTracker::Reached JournalTracker::read_new(const fs::path& path, JournalIndexer& indexer,
                                                 const std::function<bool()>& should_pause) {
  using journal::WriterState;
  JournalState& state = indexer.state();
  const journal::Visitor visitor = indexer.visitor();
  // Both are looked at before reading. If they say that the journal is complete, then the read that
  // follows has seen all of it.
  const bool arriving = fs::exists(journal::arriving_marker(path));
  const bool sealed = journal::is_fully_sealed(path);
  const uint32_t last_segment = last_segment_at_start(path);
  while (journal::read_segment(path, state.offset,
                               arriving ? WriterState::kBeingShipped : WriterState::kMayBeAlive,
                               visitor) &&
         state.offset.segment <= last_segment) {
    if (!indexer.is_gathering() && should_pause()) return Reached::kPause;
  }
  const auto& header = indexer.header();
  // The import of a run that was cut off has no end.
  if (sealed && (state.end || (header && header->writer == journal::kImportWriter)))
    return Reached::kClosed;
  if (!header || liveness(header->machine, header->process, state.last_unix_ns) != Liveness::kDead)
    return Reached::kTail;
  state.writer_gone = true;
  if (arriving || fs::exists(journal::arriving_marker(path))) return Reached::kTail;
  journal::read_journal(path, state.offset, WriterState::kGone, visitor);
  abandoned_.push_back(path);
  return Reached::kClosed;
}

// A writer can be faster than the indexer, which must still come to an end.
uint32_t JournalTracker::last_segment_at_start(const fs::path& path) {
  const auto [entry, added] = last_segments_.try_emplace(path.native(), 0);
  if (added) {
    const std::vector<uint32_t> segments = journal::latest_segments(path);
    entry->second = segments.empty() ? 0 : segments.back() + 1;
  }
  return entry->second;
}

void JournalTracker::seal_abandoned() {
  for (const fs::path& journal : std::exchange(abandoned_, {})) {
    try {
      if (!is_marked_read_only(journal)) journal::seal_abandoned(journal);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // Sealing only saves space, and this reader may have no right to write.
    }
  }
}

}  // namespace stepwatch::store
