#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stepwatch::analysis {

namespace kind {
inline constexpr std::string_view kSlowRank = "slow_rank";
inline constexpr std::string_view kStageImbalance = "stage_imbalance";
inline constexpr std::string_view kDataImbalance = "data_imbalance";
}  // namespace kind

struct Finding {
  std::string_view kind;
  std::vector<int> ranks{};  // causes, never victims
  std::optional<std::string> phase{};
  std::optional<int64_t> since_step{};
  double slowdown = 1;  // time taken over time without this fault, since its onset
  double lost_seconds = 0;
  std::string summary{};
  std::vector<std::string> evidence{};
  std::string advice{};
};

struct Diagnosis {
  double slowdown = 1;
  std::vector<Finding> findings;  // the costliest first
  std::vector<std::string> notes;
  size_t ranks = 0;
  size_t steps = 0;
  bool compared_ranks = false;
};

}  // namespace stepwatch::analysis
