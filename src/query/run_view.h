// What a run's journals mean together: who wrote each, in which attempt, and how it ended.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/store.h"

namespace stepwatch::query {

enum class Status { kRunning, kFinished, kFailed, kTerminated, kKilled, kLost };

std::string_view name_of(Status status);

struct Member : store::JournalEntry {
  enum class Role {
    kRank,
    kHelper,  // attached, or descended from a live rank: adds points and opens no attempt
  };

  Role role = Role::kRank;
  int rank = 0;
  int attempt = 1;
  Status status = Status::kRunning;

  // The last that was heard of it.
  int64_t end_unix_ns() const { return state.end ? state.end->unix_ns : state.last_unix_ns; }
};

struct Attempt {
  int number = 1;
  int world_size = 1;
  std::vector<size_t> ranks;  // places in RunView::members, ascending by rank
  Status status = Status::kRunning;
  std::optional<size_t> first_cause;  // the member whose end gave an abnormal status
  int64_t start_unix_ns = 0;
  std::optional<int64_t> end_unix_ns;
  std::optional<int64_t> first_step;  // of `run.step`
};

struct RunView : store::RunEntry {
  std::vector<Member> members;    // by attempt, then by start
  std::vector<Attempt> attempts;  // never empty

  const Attempt& latest() const { return attempts.back(); }
  int64_t start_unix_ns() const { return attempts.front().start_unix_ns; }
  // Never before the start, whatever the hosts' clocks did.
  std::optional<int64_t> end_unix_ns() const;
  uint64_t dropped() const;
};

// `journals` must not be empty. `now_unix_ns` is the reader's clock.
RunView make_run_view(store::RunEntry entry, std::vector<store::JournalEntry> journals,
                      int64_t now_unix_ns);

RunView load_run(store::Store& store, const store::RunEntry& entry);

}  // namespace stepwatch::query
