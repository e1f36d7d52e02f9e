#pragma once

#include <map>
#include <mutex>

#include "base/json.h"
#include "query/parameters.h"
#include "query/run_view.h"
#include "query/series.h"

namespace stepwatch::query {

// The runs page: searched, sorted and cut into pages. It remembers what it has worked out about
// runs that have not changed. Thread-safe.
class RunList {
 public:
  // Takes `q`, `project`, `status`, `tag`, `sort`, `order`, `columns`, `offset` and `limit`.
  Json page(store::Store& store, const Parameters& parameters);

 private:
  struct Card {
    store::RunEntry entry{};
    std::optional<RunView> view{};  // only during a call
    Json row{};
    Json config{};  // flattened
    std::string words{};
    std::map<std::string, Json> values{};  // by column, such as "last:loss"
    Json verdict{};
    int64_t verdict_expires_ns = 0;
  };

  void refresh(store::Store& store);
  static void describe(store::Store& store, Card& card);
  static bool is_final(const Card& card);
  static const RunView& view_of(store::Store& store, Card& card);
  static Json value_of(store::Store& store, Card& card, const std::string& column,
                       int64_t deadline_ns);
  static void judge(store::Store& store, Card& card, int64_t deadline_ns);
  static bool matches(const Card& card, const Parameters& parameters);
  Json choices(store::Store& store, const std::vector<Card*>& shown) const;

  std::mutex mutex_;
  std::map<std::string, Card> cards_;  // by folder
};

}  // namespace stepwatch::query
