#include "exporters/watcher.h"

#include "base/clock.h"
#include "query/report.h"

namespace stepwatch::exporters {
namespace {

// As long as a server may be down and still tell of what failed meanwhile.
constexpr int64_t kLatelyNs = 86'400 * kNanosPerSecond;

}  // namespace

void Watcher::update(store::Store& store, const store::RunEntry& entry, Known& known) const {
  const int64_t start_ns = monotonic_ns();
  if (known.entry.id == entry.id && known.entry.settled_stamp == entry.settled_stamp &&
      start_ns < known.expires_ns)
    return;
  const query::RunView run = query::load_run(store, entry);
  const journal::Header& first = run.members.front().header;
  known = {entry};
  if (first.writer != journal::kImportWriter &&
      run.end_unix_ns().value_or(INT64_MAX) > run.read_at_unix_ns - kLatelyNs) {
    known.status = std::make_shared<RunStatus>(RunStatus{entry, first.id, run.attempts,
                                                         latest_step(store, run), run.dropped(),
                                                         diagnosis_of(store, run)});
  }
  // A live run takes a twentieth of a core at most.
  const int64_t now_ns = monotonic_ns();
  known.expires_ns = now_ns + (entry.settled_stamp != 0 ? kLatelyNs : 20 * (now_ns - start_ns));
}

Watcher::Statuses Watcher::look() {
  const std::scoped_lock lock(mutex_);
  std::map<std::string, Known> current;
  const auto visit = [&](store::Store& store, const store::RunEntry& entry) {
    update(store, entry, current[entry.folder] = known_[entry.folder]);
  };
  try {
    if (only_) {
      runs_.with_run(only_->name, visit, only_->project);
    } else {
      runs_.with_all([&](store::Store& store) {
        for (const store::RunEntry& entry : store.runs()) visit(store, entry);
      });
    }
  } catch (const query::NotFound&) {  // NOLINT(bugprone-empty-catch)
    // It has not left the spool yet.
  }
  known_ = std::move(current);
  Statuses statuses;
  for (const auto& [folder, known] : known_) {
    if (known.status) statuses[folder] = known.status;
  }
  return statuses;
}

}  // namespace stepwatch::exporters
