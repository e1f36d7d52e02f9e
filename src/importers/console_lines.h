// The lines of a job's console log, each with the rank that printed it as far as the log says.
#pragma once

#include <optional>

#include "importers/files.h"
#include "importers/metric_log.h"

namespace stepwatch::importers {

// A larger number in a console log is not taken for a rank.
constexpr int kMaxRanks = 100'000;

struct ConsoleLine : MetricLog::Line {
  std::optional<int> rank{};
  std::optional<int> task{};  // Slurm's, which under torchrun is a node
};

// Removes what launchers put in front of a line. Times come from the latest date that was printed,
// and rise from line to line.
std::vector<ConsoleLine> read_console_lines(const Files& files, const ImportRequest& request);

// The number that directly follows the first `lead` in the text, after any spaces.
std::optional<int> number_after(std::string_view lead, std::string_view text);

}  // namespace stepwatch::importers
