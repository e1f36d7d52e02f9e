#include "store/clickhouse/catch_up.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <list>
#include <thread>

#include "base/clock.h"
#include "base/text.h"
#include "store/clickhouse/clickhouse_sink.h"
#include "store/clickhouse/run_rows.h"
#include "store/journal_tracker.h"

namespace stepwatch::store::clickhouse {
namespace {

constexpr size_t kRunsInATurn = 128;
constexpr int64_t kLockTimeoutNs = 10 * kNanosPerSecond;
constexpr int64_t kProgressEveryNs = 3 * kNanosPerSecond;

using JournalRows = std::map<std::string, JournalRow>;  // by folder

struct Task {
  std::string folder;
  int64_t version = 0;
  std::set<std::string> caught_up{};  // journals
  Descriptor lock{};
};

class CatchUp {
 public:
  CatchUp(Cluster& cluster, const fs::path& directory)
      : cluster_(cluster),
        locks_(directory / "index" / "locks" / cluster.database()),
        tracker_(directory),
        batch_(cluster) {}

  CatchUpReport run(const FolderFilter& wanted, const BetweenCommits& between_commits) {
    find_tasks(wanted);
    const size_t total = tasks_.size();
    while (!tasks_.empty()) {
      if (monotonic_ns() >= next_progress_ns_) tell_progress(total);
      std::list<Task> turn = take_turn();
      if (turn.empty()) {
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
        continue;
      }
      work_on(turn);
      for (Task& task : turn) task.lock = Descriptor();
      if (!turn.empty() && between_commits && !between_commits(turn.front().folder)) {
        tracker_.leave_behind(turn.front().folder);
        turn.pop_front();
      }
      tasks_.splice(tasks_.end(), turn);
      waiting_since_ns_ = monotonic_ns();
    }
    if (has_told_) tell_progress(total);
    if (has_retired_) purge_retired(cluster_, read_run_rows(cluster_));
    return tracker_.take_report();
  }

 private:
  void find_tasks(const FolderFilter& wanted) {
    std::map<std::string, int64_t> closed_versions;
    const std::vector<RunRow> rows = read_run_rows(cluster_);
    for (const RunRow& row : rows) {
      has_retired_ |= row.state == RunRow::State::kRetired;
      if (row.state == RunRow::State::kAlive)
        closed_versions[row.folder] =
            row.generation == cluster_.generation() ? row.closed_version : 0;
    }
    for (const std::string& folder : tracker_.run_folders()) closed_versions.try_emplace(folder, 0);
    for (const auto& [folder, closed_version] : closed_versions) {
      if (!wanted(folder)) continue;
      const int64_t version = tracker_.version_of(folder);
      if (version == 0 || version != closed_version) tasks_.push_back({folder, version});
    }
    next_progress_ns_ = rows.empty() ? 0 : monotonic_ns() + kProgressEveryNs;
  }

  void tell_progress(size_t total) {
    print_notice(fmt::format("indexing into ClickHouse: {} of {}, {}", total - tasks_.size(),
                             counted(total, "run"), counted(batch_.points_so_far(), "point")));
    has_told_ = true;
    next_progress_ns_ = monotonic_ns() + kProgressEveryNs;
  }

  // Takes the next runs whose locks are free. The locks only keep servers from doing the same work
  // twice, so nothing goes wrong without them.
  std::list<Task> take_turn() {
    std::error_code read_only;
    fs::create_directories(locks_, read_only);
    const bool is_overdue = monotonic_ns() - waiting_since_ns_ > kLockTimeoutNs;
    std::list<Task> turn;
    for (auto next = tasks_.begin(); next != tasks_.end() && turn.size() < kRunsInATurn;) {
      const auto task = next++;
      Descriptor lock(::open((locks_ / task->folder).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
      if (lock && ::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
          !is_overdue)
        continue;
      task->lock = std::move(lock);
      turn.splice(turn.end(), tasks_, task);
    }
    return turn;
  }

  // Fills and commits one batch, starting from what the cluster says, since others may have worked
  // meanwhile. Leaves in `turn` the tasks that are not done.
  void work_on(std::list<Task>& turn) {
    std::map<std::string, RunRow> runs;
    std::vector<std::string> folders;
    for (const Task& task : turn) {
      folders.push_back(task.folder);
      runs[task.folder] = {
          .folder = task.folder, .incarnation = 0, .state = RunRow::State::kPurged};
    }
    for (RunRow& row : read_run_rows(cluster_, folders)) runs[row.folder] = std::move(row);
    for (auto& [folder, run] : runs) {
      if (run.state != RunRow::State::kAlive) run = next_incarnation(run);
    }
    auto journals = read_journal_rows(runs);

    while (!turn.empty() && !batch_.is_full()) {
      const RunRow& run = runs[turn.front().folder];
      if (!index_run(turn.front(), run, std::move(journals[run.id()]))) break;
      turn.pop_front();
    }
    has_retired_ |= !outdated_.empty();
    retire(cluster_, std::exchange(outdated_, {}));
    batch_.commit();
    write_run_rows(cluster_, std::exchange(changed_, {}));
    held_.clear();
    tracker_.seal_abandoned();
  }

  RunRow next_incarnation(const RunRow& run) const {
    return {.folder = run.folder,
            .incarnation = run.incarnation + 1,
            .generation = cluster_.generation()};
  }

  std::map<int64_t, JournalRows> read_journal_rows(const std::map<std::string, RunRow>& runs) {
    std::vector<int64_t> ids;
    for (const auto& [folder, run] : runs) ids.push_back(run.id());
    RowReader row = cluster_.catalog().select(fmt::format(
        "SELECT run_id, folder, closed, highest_step, state, header, resume_state FROM {} FINAL"
        " WHERE run_id IN ({})",
        cluster_.table("journals"), fmt::join(ids, ",")));
    std::map<int64_t, JournalRows> journals;
    while (row.more()) {
      JournalRows& of_run = journals[row.integer()];
      JournalRow& journal = of_run[row.text()];
      journal = {row.integer() != 0, row.integer(), {row.text(), row.text()}, row.text()};
    }
    return journals;
  }

  // Returns false if it stopped early, for a full batch.
  bool index_run(Task& task, const RunRow& saved, JournalRows known) {
    const auto present = tracker_.journals_of(task.folder);
    if (!present) return true;
    RunRow run = saved;
    const bool some_vanished = std::ranges::any_of(known, [&](const auto& entry) {
      return !std::ranges::binary_search(*present, entry.first) ||
             tracker_.has_gone_back(task.folder, entry.first,
                                    [&] { return entry.second.saved.state; });
    });
    if (some_vanished || run.generation != cluster_.generation() ||
        (present->empty() && run.journals > 0)) {
      outdated_.push_back(std::exchange(run, next_incarnation(saved)));
      known.clear();
      task.caught_up.clear();
    }
    if (present->empty()) {
      std::error_code absent;
      fs::remove(locks_ / task.folder, absent);
      return true;
    }

    bool all_closed = true;
    bool is_done = true;
    for (const std::string& name : *present) {
      const bool is_closed = known[name].closed;
      if ((is_closed && run.has_name) || task.caught_up.contains(name)) {
        all_closed &= is_closed;
        continue;
      }
      ClickHouseSink sink(batch_, run.id(), name, std::move(known[name]));
      using Reached = JournalTracker::Reached;
      const Reached reached =
          is_closed ? Reached::kClosed
          : batch_.is_full()
              ? Reached::kPause
              : tracker_.follow(task.folder, name, sink, [&] { return batch_.is_full(); });
      if (const auto& header = sink.header();
          header && (!run.has_name || journal::names_run_in(*header, task.folder)))
        std::tie(run.has_name, run.project, run.name) =
            std::tuple(true, header->project, header->name);
      all_closed &= reached == Reached::kClosed;
      is_done = reached != Reached::kPause;
      if (!is_done) break;
      task.caught_up.insert(name);
    }
    run.closed_version = all_closed ? task.version : 0;
    run.journals = std::ssize(*present);
    if (run != saved) changed_.push_back(std::move(run));
    if (is_done) held_.push_back(std::move(task.lock));
    return is_done;
  }

  Cluster& cluster_;
  const fs::path locks_;
  JournalTracker tracker_;
  Batch batch_;
  std::list<Task> tasks_;
  // Until the batch is committed.
  std::vector<RunRow> outdated_;
  std::vector<RunRow> changed_;
  std::vector<Descriptor> held_;
  int64_t waiting_since_ns_ = monotonic_ns();
  int64_t next_progress_ns_ = 0;
  bool has_told_ = false;
  bool has_retired_ = false;
};

}  // namespace

CatchUpReport catch_up(Cluster& cluster, const fs::path& directory, const FolderFilter& wanted,
                       const BetweenCommits& between_commits) {
  return CatchUp(cluster, directory).run(wanted, between_commits);
}

}  // namespace stepwatch::store::clickhouse
