#include "query/events.h"

#include <algorithm>
#include <ranges>

#include "base/clock.h"

namespace stepwatch::query {

Json events_of(store::Store& store, const RunView& run, const Parameters& parameters) {
  constexpr size_t kMaxEvents = 5000;
  constexpr size_t kMaxBytes = 16 << 20;
  const size_t limit = std::min(parameters.number<size_t>("limit").value_or(500), kMaxEvents);
  const std::string except = parameters.text("except").value_or("");
  const auto unwanted = split(except, ",");

  std::multimap<int64_t, std::pair<store::Event, const Member*>> latest;
  size_t total = 0;
  size_t bytes = 0;
  for (const Member& member : run.members) {
    for (store::Event& event : store.events(member.id, parameters.text("name"))) {
      if (std::ranges::count(unwanted, event.name) > 0) continue;
      ++total;
      bytes += event.data.size();
      const int64_t unix_ns = event.unix_ns;
      latest.emplace(unix_ns, std::pair(std::move(event), &member));
      for (; latest.size() > limit || bytes > kMaxBytes; latest.erase(latest.begin()))
        bytes -= latest.begin()->second.first.data.size();
    }
  }
  Json list = Json::array();
  for (const auto& [event, member] : latest | std::views::values) {
    const int rank = event.about == journal::kAboutWriter ? member->rank : event.about;
    list.push_back({{"time", to_seconds(event.unix_ns)},
                    {"rank", rank >= 0 ? Json(rank) : Json()},
                    {"step", event.step == journal::kAbsent ? Json() : Json(event.step)},
                    {"name", event.name},
                    {"data", parse_json(event.data)},
                    {"host", member->header.machine.host},
                    {"attempt", member->attempt}});
  }
  return {{"events", std::move(list)}, {"total", total}};
}

}  // namespace stepwatch::query
