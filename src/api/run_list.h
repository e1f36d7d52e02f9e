// The dashboard's list of runs: searched, sorted, and cut into pages.
#pragma once

#include <map>
#include <mutex>

#include "api/parameters.h"
#include "base/json.h"
#include "model/run_view.h"

namespace stepwatch::api {

struct RunOutline {
  std::string project;
  std::string name;
  schema::Status status = schema::Status::kRunning;
  double started_at = 0;
  double duration = 0;
  int world_size = 1;
  size_t attempts = 1;
  std::optional<int64_t> step;
  std::optional<double> fraction_done;
  std::optional<double> seconds_remaining;
  std::vector<std::string> tags;
  std::optional<std::string> group;
};

struct RunVerdict {
  std::string verdict;
  std::optional<double> goodput;
  bool compared_ranks = false;
  size_t findings = 0;
  size_t hidden_findings = 0;
  // Of the hang that the job is in, or else of the costliest finding. An inconclusive run has the
  // reason as its summary.
  std::optional<std::string> kind;
  std::optional<std::string> summary;
  bool is_hanging = false;
};

struct RunPage {
  struct Run {
    RunOutline outline;
    std::optional<RunVerdict> verdict;  // none if there was no time yet to diagnose the run
    std::vector<Json> values;           // one for each extra column; a config value may be anything
  };

  // What the page's menus can offer.
  struct Choices {
    std::vector<std::string> projects;
    std::vector<std::string> tags;
    std::vector<std::string> config_keys;
    std::vector<std::string> metric_keys;
    std::optional<std::string> headline_key;  // the one that most of the page's runs lead with
  };

  std::vector<Run> runs;
  size_t matching = 0;
  size_t total = 0;
  Choices choices;
  std::vector<std::optional<std::string>> best;  // "min" or "max", for each "best:" column
  std::vector<std::string> not_understood;       // of the search
};

// Keys that can be made columns, the most widely useful first.
struct ColumnChoices {
  std::vector<std::string> config_keys;
  std::vector<std::string> metric_keys;
  size_t left_out = 0;
};

// It keeps what it has worked out about runs that have not changed. Thread-safe.
class RunList {
 public:
  // Takes `q`, `project`, `status`, `tag`, `sort`, `order`, `columns`, `offset` and `limit`.
  RunPage page(store::Store& store, const Parameters& parameters);

  // Of all runs, or of the `project`. Takes `q`, words that a key must have.
  ColumnChoices columns(store::Store& store, const Parameters& parameters);

 private:
  struct CachedRun {
    store::RunEntry entry{};
    std::optional<model::RunView> view{};  // only during a call
    std::optional<RunOutline> outline{};
    Json config{};  // flattened
    std::set<std::string> hosts{};
    std::string search_text{};
    std::map<std::string, bool> lower_is_better{};  // by key, for those in a "best:" column
    std::map<std::string, Json> values{};           // by column, such as "last:loss"
    std::optional<RunVerdict> verdict{};
    int64_t verdict_expires_ns = 0;
  };

  void refresh(store::Store& store);
  static void describe(store::Store& store, CachedRun& cached);
  static bool is_final(const CachedRun& cached);
  static const model::RunView& view_of(store::Store& store, CachedRun& cached);
  static Json value_of(store::Store& store, CachedRun& cached, const std::string& column,
                       int64_t deadline_ns);
  static void judge(store::Store& store, CachedRun& cached, int64_t deadline_ns);
  static std::optional<Json> field_of(store::Store& store, CachedRun& cached,
                                      const std::string& field, int64_t deadline_ns);
  RunPage::Choices choices(store::Store& store, const std::vector<CachedRun*>& shown) const;

  std::mutex mutex_;
  std::map<std::string, CachedRun> runs_;  // by folder
};

}  // namespace stepwatch::api
