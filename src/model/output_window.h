// A screenful of a run's output, with the lines that ranks share folded into one.
#pragma once

#include "model/shared_lines.h"

namespace stepwatch::model {

struct OutputRequest {
  std::vector<int> ranks{};  // ascending; all if empty
  std::optional<int> attempt{};
  std::string search{};           // text that a line must have, in any letter case
  std::optional<int64_t> step{};  // the lines around this step, and not the last
  size_t limit = 500;
  bool folds = true;
};

struct OutputWindow {
  std::vector<SharedLine> lines;  // oldest first
  bool has_earlier = false;
  bool has_later = false;
  bool is_cut_short = false;  // the search ran out of time
};

OutputWindow output_window(store::Store& store, const RunView& run, const OutputRequest& request);

}  // namespace stepwatch::model
