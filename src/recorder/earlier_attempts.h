// What a run's other journals say, for a launch that is about to add its own.
#pragma once

#include "journal/format.h"
#include "recorder/run_setup.h"

namespace stepwatch::recorder {

// What is in the last segments of a journal.
struct JournalTail {
  std::optional<journal::Outcome> outcome;
  bool was_signalled = false;  // and has begun no step since
  int64_t heartbeat_unix_ns = 0;
};

JournalTail tail_of(const fs::path& journal);

// Whether this rank's latest other journal ended normally.
bool finished_before(const journal::Header& header, const fs::path& directory);

struct EarlierProgress {
  int64_t last_completed_step;
  bool has_finished;
  int64_t start_unix_ns;
};

// Of rank 0's latest attempt that completed a step. Nothing if there is none, or if the directory
// does not answer in time.
std::optional<EarlierProgress> earlier_progress(const RunSetup& setup);

}  // namespace stepwatch::recorder
