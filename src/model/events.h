#pragma once

#include "base/json.h"
#include "model/run_view.h"

namespace stepwatch::model {

struct Event {
  double time = 0;
  std::optional<int> rank;  // none for an event about a host
  std::optional<int64_t> step;
  std::string name;
  Json data;
  std::string host;
  int attempt = 1;
  bool by_user = false;  // as in journal::Event
};

struct EventFilter {
  std::optional<std::string> name{};
  std::vector<std::string> except{};  // leaves out no event that is `by_user`
  size_t limit = 500;
  std::optional<int> rank{};
  std::string search{};  // text that the name, the data or the host must have, in any letter case
  // Also the first event of each name in schema::event::kIncidents, for each attempt.
  bool with_first_incidents = false;
};

struct EventList {
  std::vector<Event> events;  // the latest, oldest first; fewer than the limit if they are large
  size_t total = 0;           // of all that match
};

EventList events_of(store::Store& store, const RunView& run, const EventFilter& filter);

// The events of this name that stepwatch itself wrote in the process's journal. A program's own
// event of the same name is no evidence of anything.
std::vector<store::Event> own_events(store::Store& store, const Process& process,
                                     std::string_view name);

std::optional<store::Event> last_own_event(store::Store& store, const Process& process,
                                           std::string_view name);

}  // namespace stepwatch::model
