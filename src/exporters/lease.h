#pragma once

#include "journal/turns.h"

namespace stepwatch::exporters {

// Keeps two processes from exporting the same things. A holder that dies on another host is taken
// over after a minute, and one on this host at once. Failures throw.
class Lease {
 public:
  explicit Lease(journal::Turns turns) : turns_(std::move(turns)) {}

  // Takes or renews it. If this returns true, nobody else takes it for longer than a request lasts.
  bool hold();

  void give_up();

 private:
  journal::Turns turns_;
  // The latest turn that this process has taken or seen, and when that was by the monotonic clock.
  uint64_t number_ = 0;
  int64_t since_ns_ = 0;
  bool is_held_ = false;
};

}  // namespace stepwatch::exporters
