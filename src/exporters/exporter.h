#pragma once

#include <atomic>
#include <condition_variable>

#include "base/log.h"
#include "exporters/incident_watch.h"
#include "exporters/judge.h"
#include "exporters/lease.h"
#include "exporters/outbox.h"
#include "net/backoff.h"

namespace stepwatch::exporters {

// What a process exports.
struct Scope {
  fs::path directory;
  fs::path working_directory;
  int64_t start_unix_ns;
  // An agent gives one of its ranks here, and exports only its own node's part of that run. A
  // server gives none, and exports every run.
  std::optional<journal::Header> rank;
  std::shared_ptr<Judge> judge;
  // Takes a line for the user and the log, from any thread.
  std::function<void(logging::Level, const std::string&)> notify;
  // Whether this process also exports what concerns whole runs: goodput and alerts.
  std::shared_ptr<std::atomic<bool>> exports_run_status = std::make_shared<std::atomic<bool>>(true);
};

struct Counters {
  uint64_t sent = 0;
  uint64_t lost = 0;
  uint64_t waiting = 0;  // in requests that have been prepared
  bool is_failing = false;
  std::string reason;  // of the latest failure or loss
};

// Feeds one destination from a thread of its own, so that none holds up another. The journals are
// its queue. The thread keeps the exporter alive, as it may hang on a mount.
class Exporter {
 public:
  using Deadline = std::chrono::steady_clock::time_point;

  // Throws Error.
  static std::shared_ptr<Exporter> start(Spec spec, Scope scope);

  const Spec& spec() const { return spec_; }
  Counters counters() const;

  // `finish` lets it stop once its runs have ended and all is sent. `stop` lets it finish only the
  // request in flight.
  void finish();
  void stop();
  bool await_end(Deadline deadline);

  // The points of this node's run that have not been sent, prepared or not. It reads the journals,
  // for a second at most. Throws.
  uint64_t count_unsent() const;

 private:
  Exporter(Spec spec, Scope scope);

  void announce();
  void work();
  std::optional<Statuses> look_at_runs();
  bool do_round();
  fs::path state_path_of(const std::string& folder) const;
  std::optional<std::string> host() const;
  bool export_run(const std::string& folder, const RunStatus* status);
  bool empty_outbox(Outbox& outbox);
  void note_loss(const Loss& loss);
  void note_failure(const std::string& reason);
  bool pause(double seconds, bool until_finishing = false);

  const Spec spec_;
  const Scope scope_;
  Context context_;
  std::unique_ptr<Destination> destination_;
  std::optional<Lease> lease_;
  std::optional<IncidentWatch> incidents_;
  std::map<std::string, Follower> followers_;
  std::map<std::string, int64_t>
      done_;  // runs with nothing more to send, and when their folder last changed
  net::Backoff backoff_{1, 30};
  int64_t retry_at_ns_ = 0;
  bool has_announced_ = false;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Counters counters_;
  bool warned_of_failure_ = false;
  bool warned_of_loss_ = false;
  bool is_finishing_ = false;
  bool is_stopping_ = false;
  bool has_ended_ = false;
};

}  // namespace stepwatch::exporters
