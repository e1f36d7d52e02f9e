#include "model/events.h"

#include <algorithm>
#include <ranges>

#include "base/clock.h"
#include "base/text.h"
#include "schema/events.h"

namespace stepwatch::model {
namespace {

size_t count_own_events(store::Store& store, const Process& process, std::string_view name) {
  return std::ranges::count(store.events(process.id, name), false, &store::Event::by_user);
}

using Found = std::pair<store::Event, const Process*>;

int rank_of(const store::Event& event, const Process& process) {
  return event.about == journal::kAboutWriter ? process.rank : event.about;
}

bool passes(const EventFilter& filter, const store::Event& event, const Process& process) {
  const auto has_search = [&](std::string_view text) {
    return lower(text).find(lower(filter.search)) != std::string::npos;
  };
  return (!filter.rank || *filter.rank == rank_of(event, process)) &&
         (filter.search.empty() || has_search(event.name) ||
          has_search(process.header.machine.host) || has_search(event.data));
}

// The event of the rank that ended an attempt comes before its victims', whatever their clocks say.
std::vector<Found> first_incidents(store::Store& store, const RunView& run,
                                   const EventFilter& filter) {
  const auto order = [&](const Found& found) {
    const auto& cause = run.attempts[found.second->attempt - 1].first_cause;
    const bool is_of_cause =
        cause && run.processes[*cause].rank == rank_of(found.first, *found.second);
    return std::pair(!is_of_cause, found.first.unix_ns);
  };
  std::map<std::pair<int, std::string_view>, Found> first;
  for (const Process& process : run.processes) {
    for (const std::string_view name : schema::event::kIncidents) {
      const bool is_agents = name != schema::event::kException;
      if (is_agents != (process.role == Process::Role::kAgent) ||
          filter.name.value_or(std::string(name)) != name)
        continue;
      for (store::Event& event : own_events(store, process, name)) {
        if (!passes(filter, event, process)) continue;
        const Found found(std::move(event), &process);
        Found& known = first.try_emplace({process.attempt, name}, found).first->second;
        if (order(found) < order(known)) known = found;
      }
    }
  }
  const auto events = first | std::views::values;
  return {events.begin(), events.end()};
}

}  // namespace

EventList events_of(store::Store& store, const RunView& run, const EventFilter& filter) {
  constexpr size_t kMaxEvents = 5000;
  constexpr size_t kMaxBytes = 16 << 20;
  const size_t limit = std::min(filter.limit, kMaxEvents);
  const bool must_see_all = filter.rank || !filter.search.empty();
  std::multimap<int64_t, Found> latest;
  std::set<std::string> except(filter.except.begin(), filter.except.end());
  if (filter.name)
    std::erase_if(except, [&](const std::string& name) { return name != *filter.name; });
  size_t total = 0;
  size_t bytes = 0;
  for (const Process& process : run.processes) {
    size_t most = SIZE_MAX;
    if (!must_see_all) {
      size_t unwanted = 0;
      for (const std::string& name : except) unwanted += count_own_events(store, process, name);
      total += store.count_events(process.id, filter.name) - unwanted;
      most = limit + unwanted;
    }
    for (store::Event& event : store.events(process.id, filter.name, most)) {
      if ((!event.by_user && except.contains(event.name)) || !passes(filter, event, process))
        continue;
      total += must_see_all ? 1 : 0;
      bytes += event.data.size();
      const int64_t unix_ns = event.unix_ns;
      latest.emplace(unix_ns, std::pair(std::move(event), &process));
      for (; latest.size() > limit || bytes > kMaxBytes; latest.erase(latest.begin()))
        bytes -= latest.begin()->second.first.data.size();
    }
  }
  if (filter.with_first_incidents && latest.size() < total) {
    const int64_t earliest_ns = latest.empty() ? INT64_MAX : latest.begin()->first;
    for (const Found& found : first_incidents(store, run, filter)) {
      if (found.first.unix_ns < earliest_ns) latest.emplace(found.first.unix_ns, found);
    }
  }
  EventList list{{}, total};
  for (const auto& [event, process] : latest | std::views::values) {
    const int rank = rank_of(event, *process);
    list.events.push_back({.time = to_seconds(event.unix_ns),
                           .rank = rank >= 0 ? std::optional(rank) : std::nullopt,
                           .step = journal::unless_absent(event.step),
                           .name = event.name,
                           .data = parse_json(event.data),
                           .host = process->header.machine.host,
                           .attempt = process->attempt,
                           .by_user = event.by_user});
  }
  return list;
}

std::vector<store::Event> own_events(store::Store& store, const Process& process,
                                     std::string_view name) {
  std::vector<store::Event> events = store.events(process.id, name);
  std::erase_if(events, [](const store::Event& event) {
    return event.by_user || !event.data.starts_with('{');
  });
  return events;
}

std::optional<store::Event> last_own_event(store::Store& store, const Process& process,
                                           std::string_view name) {
  // A program's own events of that name may lie between.
  constexpr size_t kMostTried = 8;
  for (auto events = store.events(process.id, name, kMostTried);
       store::Event& event : events | std::views::reverse) {
    if (!event.by_user) return std::move(event);
  }
  return std::nullopt;
}

}  // namespace stepwatch::model
