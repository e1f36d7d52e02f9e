#include "query/agent_reports.h"

#include <map>
#include <set>

#include "base/json.h"

namespace stepwatch::query {
namespace {

std::optional<int> integer_field(const Json& data, const char* key) {
  const auto field = data.find(key);
  return field != data.end() && field->is_number_integer() ? std::optional(field->get<int>())
                                                           : std::nullopt;
}

void apply_event(const store::Event& event, const Json& data, Member& subject,
                 std::set<std::string>& silent_boots) {
  Member::Seen& seen = subject.seen;
  if (event.name == "rank_died") {
    seen.died_unix_ns = event.unix_ns;
    seen.signal = integer_field(data, "signal");
    seen.exit_code = integer_field(data, "exit_code");
    seen.out_of_memory = data.contains("out_of_memory");
  } else if (event.name == "rank_stopped" || event.name == "rank_continued") {
    // A launcher may wake a stopped rank only to end it, so it stays stopped until it moves.
    seen.stopped = subject.state.last_move_unix_ns <= event.unix_ns &&
                   (event.name == "rank_stopped" || (seen.stopped && subject.state.signal));
  } else if (event.name == "node_silent" &&
             data.value("records", Json()) == subject.state.records) {
    silent_boots.insert(subject.header.machine.boot_id);
  }
}

}  // namespace

void apply_agent_reports(store::Store& store, std::vector<Member>& members) {
  std::map<std::string, Member*> by_id;
  std::map<std::string, const Member*> latest_agents;  // by boot
  for (Member& member : members) by_id[member.header.id] = &member;
  std::set<std::string> silent_boots;
  for (const Member& agent : members) {
    if (agent.header.writer != journal::kAgentWriter) continue;
    const Member*& latest = latest_agents[agent.header.machine.boot_id];
    if (latest == nullptr || latest->state.last_unix_ns < agent.state.last_unix_ns) latest = &agent;
    for (const store::Event& event : store.events(agent.id)) {
      const Json data = parse_json(event.data);
      const Json id = data.is_object() ? data.value("journal", Json()) : Json();
      if (id.is_string() && by_id.contains(id)) apply_event(event, data, *by_id[id], silent_boots);
    }
  }
  for (Member& member : members) {
    const auto agent = latest_agents.find(member.header.machine.boot_id);
    if (agent == latest_agents.end()) continue;
    const store::JournalState& state = agent->second->state;
    member.seen.agent_heard_at_reader_unix_ns = state.grew_at_reader_unix_ns;
    if (member.seen.stopped) member.seen.alive_unix_ns = state.last_unix_ns;
    // The agent alone may have gone; the node is silent only if its ranks are too.
    member.seen.node_silent =
        silent_boots.contains(agent->first) &&
        member.state.last_unix_ns < state.last_unix_ns + 5 * int64_t{1'000'000'000};
  }
}

}  // namespace stepwatch::query
