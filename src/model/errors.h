// The exceptions and the stacks of each attempt, with the ranks that say the same as one group.
#pragma once

#include "model/stacks.h"

namespace stepwatch::model {

struct ExceptionGroup {
  std::vector<int> ranks;
  size_t count = 0;  // a rank may record one again and again
  bool is_first_cause = false;
  // These are of the attempt's first cause, or else of the earliest.
  int rank = 0;
  std::string host;
  std::optional<int64_t> step;
  double time = 0;
  std::string type;
  std::string message;
  std::string traceback;
  schema::Frames frames;  // the user's own
};

struct AttemptErrors {
  int attempt = 1;
  std::optional<int> cause_rank;
  std::vector<ExceptionGroup> exceptions;  // the first cause, and then the earliest first
  size_t exceptions_left_out = 0;          // groups
  std::vector<StackGroup> stacks;          // the smallest first
  size_t stacks_left_out = 0;
};

struct Errors {
  std::vector<AttemptErrors> attempts;  // those that have any, the latest first
  size_t attempts_left_out = 0;         // the oldest, which were not read
};

// Of all attempts, or of one.
Errors errors_of(store::Store& store, const RunView& run, std::optional<int> only_attempt);

}  // namespace stepwatch::model
