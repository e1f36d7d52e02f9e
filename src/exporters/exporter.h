#pragma once

#include <atomic>
#include <condition_variable>

#include "exporters/outbox.h"
#include "net/backoff.h"

namespace stepwatch::exporters {

// What a process exports.
struct Scope {
  fs::path directory;
  fs::path working_directory;
  int64_t start_unix_ns;
  // An agent exports its own node's part of this rank's run, and a server everything.
  std::optional<journal::Header> rank;
  std::shared_ptr<Watcher> watcher;
  std::function<void(const std::string&)> tell;  // a line for the user, from any thread
  std::shared_ptr<std::atomic<bool>> speaks_for_runs = std::make_shared<std::atomic<bool>>(true);
};

struct Tally {
  uint64_t sent = 0;
  uint64_t lost = 0;
  uint64_t waiting = 0;  // of those that have been packed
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
  Tally tally() const;

  // Has it stop once all that its runs will ever hold is sent, or after the request in flight.
  void finish();
  void stop();
  bool await_end(Deadline deadline);

 private:
  Exporter(Spec spec, Scope scope);

  void greet();
  void work();
  bool do_round();
  bool export_run(const std::string& folder, const RunStatus* status);
  bool empty_outbox(Outbox& outbox);
  void note_loss(const Loss& loss);
  void note_failure(const std::string& reason);
  bool pause(double seconds, bool until_finishing = false);

  const Spec spec_;
  const Scope scope_;
  Surroundings surroundings_;
  std::unique_ptr<Destination> destination_;
  std::map<std::string, Follower> followers_;
  std::map<std::string, int64_t> settled_;  // with when the folder last changed
  net::Backoff backoff_{1, 30};
  int64_t retry_at_ns_ = 0;
  bool has_greeted_ = false;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Tally tally_;
  bool told_of_failure_ = false;
  bool told_of_loss_ = false;
  bool is_finishing_ = false;
  bool is_stopping_ = false;
  bool has_ended_ = false;
};

}  // namespace stepwatch::exporters
