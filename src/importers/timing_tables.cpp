#include "importers/timing_tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "importers/csv_table.h"
#include "journal/header.h"
#include "journal/names.h"
#include "schema/phases.h"

namespace stepwatch::importers {
namespace {

constexpr size_t kMaxPhases = 1'000;
constexpr size_t kMaxTimedRanks = 100'000;
constexpr double kMaxSeconds = 1e7;

class TimingTableReader {
 public:
  ImportedTimings& timings() { return timings_; }

  void add_trace_row(const CsvRow& row) {
    std::string name = lower(row.required_text("optype"));
    // The rest are sends, receives and collectives; gradient clipping holds an all-reduce too.
    const bool computes = name.ends_with("-compute");
    const bool own_work =
        computes || name == schema::phase::kOptimizer || name == schema::phase::kGarbageCollection;
    if (computes) name.resize(name.rfind('-'));
    const double start = row.number("start_ts");
    if (std::abs(start) > kMaxSeconds)
      row.reject("start_ts", "is not seconds from the step's start");
    rank_of(row).operations.push_back({.step = row.integer("step"),
                                       .start_seconds = start,
                                       .seconds = duration(row, "duration"),
                                       .work_units = NAN,
                                       .phase = phase_of(row, "optype", name).index,
                                       .wait = !own_work,
                                       .microbatch = index_in(row, "mb_id"),
                                       .model_chunk = computes ? index_in(row, "gmc") : -1});
  }

  void add_plain_row(const CsvRow& row, bool has_wait_column) {
    const KnownPhase& phase = phase_of(row, "phase", row.required_text("phase"));
    rank_of(row).operations.push_back(
        {.step = row.integer("step"),
         .start_seconds = std::nullopt,
         .seconds = duration(row, "seconds"),
         .work_units = row.text("work_units").empty() ? NAN : row.number("work_units"),
         .phase = phase.index,
         .wait = has_wait_column ? row.flag("wait") : phase.named_like_a_wait,
         .microbatch = index_in(row, "microbatch")});
  }

 private:
  struct KnownPhase {
    uint32_t index;
    bool named_like_a_wait;
  };

  static double duration(const CsvRow& row, std::string_view column) {
    const double seconds = row.number(column);
    if (seconds < 0) row.reject(column, "is negative");
    if (seconds > kMaxSeconds) row.reject(column, "is too long to be seconds");
    return seconds;
  }

  static int32_t index_in(const CsvRow& row, std::string_view column) {
    const int64_t index = row.text(column).empty() ? -1 : row.integer(column);
    if (index > INT32_MAX) row.reject(column, "is too large");
    return static_cast<int32_t>(std::max<int64_t>(index, -1));
  }

  static std::string label(const CsvRow& row, std::string_view column) {
    if (row.text(column).size() > journal::kMaxNameBytes / 3) row.reject(column, "is too long");
    return valid_utf8(row.text(column));
  }

  RankTimings& rank_of(const CsvRow& row) {
    const int64_t number = row.integer("rank");
    if (number < 0 || number >= journal::kMaxWorldSize) row.reject("rank", "is out of range");
    RankTimings& rank = timings_.ranks[static_cast<int>(number)];
    if (timings_.ranks.size() > kMaxTimedRanks)
      row.reject("rank", "is one too many: a table may have 100,000 ranks");
    if (rank.host.empty()) rank.host = label(row, "host");
    std::string stage = lower(label(row, "stage"));
    if (stage.empty()) return rank;
    if (const auto numeric = parse_number<double>(stage)) stage = fmt::to_string(*numeric);
    if (rank.stage.value_or(stage) != stage) {
      row.reject("stage", fmt::format("differs from the earlier stage '{}' of rank {}", *rank.stage,
                                      number));
    }
    rank.stage = std::move(stage);
    return rank;
  }

  const KnownPhase& phase_of(const CsvRow& row, std::string_view column,
                             std::string_view as_written) {
    const std::string name = lower(as_written);
    if (const auto known = phases_.find(name); known != phases_.end()) return known->second;
    if (name.empty() || name.size() > journal::kMaxNameBytes / 3)
      row.reject(column, "is no name for a phase");
    if (phases_.size() > kMaxPhases)
      row.reject(column, "is one too many: a table may have 1,000 phases");
    timings_.phases.push_back(valid_utf8(name));
    return phases_[name] = {static_cast<uint32_t>(timings_.phases.size() - 1),
                            schema::is_named_like_a_wait(as_written)};
  }

  ImportedTimings timings_;
  std::map<std::string, KnownPhase> phases_{{"step", {ImportedTimings::kWholeStep, false}}};
};

CsvTable open_table(const fs::path& path) {
  return {path,
          {{"step", "rank", "phase", "seconds"},
           {"step", "rank", "stage", "optype", "start_ts", "duration"}}};
}

}  // namespace

bool is_timing_table(const fs::path& path) try {
  return !open_table(path).header().empty();
} catch (const Error&) {
  return false;
}

ImportedTimings read_timing_table(const ImportRequest& request) {
  constexpr size_t kPlain = 0;
  CsvTable table = open_table(request.path);
  TimingTableReader reader;
  const bool has_wait_column = table.has("wait");
  const std::string digest = table.for_each_row(
      [&](const CsvRow& row) {
        table.layout() == kPlain ? reader.add_plain_row(row, has_wait_column)
                                 : reader.add_trace_row(row);
      },
      request.on_progress);
  reader.timings().digest = digest;
  return std::move(reader.timings());
}

}  // namespace stepwatch::importers
