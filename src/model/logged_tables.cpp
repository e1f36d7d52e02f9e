#include "model/logged_tables.h"

#include <algorithm>
#include <ranges>

#include "base/clock.h"
#include "model/cache.h"
#include "model/series.h"
#include "schema/events.h"

namespace stepwatch::model {
namespace {

constexpr size_t kMostVersions = 1000;

// A table's name, step and time. The name is empty for an event that holds no table.
using Entry = std::tuple<std::string, int64_t, int64_t>;

// One for each of the journal's table events. Tables are large, so each is read only once.
std::vector<Entry> entries_of(store::Store& store, const RunView& run, const Process& process) {
  const size_t count = store.count_events(process.id, schema::event::kTable);
  if (count == 0) return {};
  const std::string topic = "tables of " + process.header.id;
  std::vector<Entry> entries;
  if (const auto kept = state_get(store, run, topic))
    entries = Json::from_msgpack(*kept).get<std::vector<Entry>>();
  if (entries.size() == count) return entries;
  if (entries.size() > count) entries.clear();
  for (const store::Event& event :
       store.events(process.id, schema::event::kTable, count - entries.size())) {
    const Json data = parse_json(event.data);
    const auto has_list = [&](const char* key) {
      return data.contains(key) && data[key].is_array();
    };
    entries.emplace_back(has_list("columns") && has_list("rows") ? text_field(data, "name") : "",
                         event.step, event.unix_ns);
  }
  std::string bytes;
  Json::to_msgpack(entries, bytes);
  state_put(store, run, topic, bytes);
  return entries;
}

struct Located {
  TableVersion version;
  int64_t journal;
  size_t place_from_end;  // 1 for the journal's last table event
};

std::vector<Located> versions_of(store::Store& store, const RunView& run,
                                 const std::string& wanted) {
  const std::vector<int64_t> last_steps = last_current_steps(run);
  std::map<std::string, int> uses;
  std::vector<Located> versions;
  for (const Process& process : run.processes) {
    const std::vector<Entry> entries = entries_of(store, run, process);
    for (size_t i = 0; i < entries.size(); ++i) {
      const auto& [name, step, unix_ns] = entries[i];
      if (name != wanted) continue;
      std::string label = step == journal::kAbsent
                              ? fmt::format("rank {}", process.rank)
                              : fmt::format("step {}, rank {}", step, process.rank);
      if (const int use = ++uses[label]; use > 1) label += fmt::format(" ({})", use);
      versions.push_back(
          {{std::move(label), journal::unless_absent(step), process.rank, process.attempt,
            to_seconds(unix_ns), step > last_steps[process.attempt - 1]},
           process.id,
           entries.size() - i});
    }
  }
  std::ranges::stable_sort(versions, {}, [](const Located& one) {
    return std::pair(one.version.attempt, one.version.time);
  });
  return versions;
}

}  // namespace

std::vector<std::string> table_names(store::Store& store, const RunView& run) {
  std::set<std::string> names;
  for (const Process& process : run.processes) {
    for (const Entry& entry : entries_of(store, run, process)) names.insert(std::get<0>(entry));
  }
  names.erase("");
  return {names.begin(), names.end()};
}

LoggedTable logged_table(store::Store& store, const RunView& run, const std::string& name,
                         const std::optional<std::string>& label) {
  const std::vector<Located> versions = versions_of(store, run, name);
  LoggedTable table;
  table.versions_left_out = versions.size() - std::min(versions.size(), kMostVersions);
  for (const Located& one : std::span(versions).subspan(table.versions_left_out))
    table.versions.push_back(one.version);

  const Located* chosen = nullptr;
  for (const Located& one : versions) {
    const bool fits =
        !label || one.version.label == *label || one.version.label.starts_with(*label + ", ");
    if (fits && (chosen == nullptr || chosen->version.is_superseded || !one.version.is_superseded))
      chosen = &one;
  }
  if (chosen == nullptr) return table;
  table.version = chosen->version;
  table.data = parse_json(
      store.events(chosen->journal, schema::event::kTable, chosen->place_from_end).at(0).data);
  return table;
}

}  // namespace stepwatch::model
