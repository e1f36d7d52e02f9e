#include "model/stacks.h"

#include <algorithm>

#include "base/clock.h"
#include "model/events.h"
#include "schema/events.h"

namespace stepwatch::model {
namespace {

std::vector<const Process*> chosen_ranks(const RunView& run, const Attempt& attempt,
                                         std::optional<int> only_rank) {
  std::vector<const Process*> ranks;
  for (const size_t index : attempt.ranks) {
    if (const Process& rank = run.processes[index]; only_rank.value_or(rank.rank) == rank.rank)
      ranks.push_back(&rank);
  }
  if (ranks.empty() && only_rank) fail("run '{}' has no rank {}", run.name, *only_rank);
  return ranks;
}

template <typename Item>
void add_if_new(std::vector<Item>& items, const Item& item) {
  if (std::ranges::count(items, item) == 0) items.push_back(item);
}

}  // namespace

std::optional<SavedStack> latest_dump_of(store::Store& store, const Process& rank) {
  const auto event = last_own_event(store, rank, schema::event::kStack);
  if (!event) return std::nullopt;
  const Json data = parse_json(event->data);
  SavedStack saved{event->unix_ns, journal::unless_absent(event->step),
                   schema::frames_in_dump(text_field(data, "stack"))};
  for (const Json& worker : data.contains("workers") ? data["workers"] : Json::array())
    saved.workers.push_back(schema::frames_in_worker_dump(text_field(worker, "stack")));
  return saved;
}

Json last_exception_of(store::Store& store, const Process& rank) {
  const auto event = rank.state.exception.empty()
                         ? std::nullopt
                         : last_own_event(store, rank, schema::event::kException);
  return event ? parse_json(event->data) : Json();
}

std::optional<SavedStack> stack_at_end_of(store::Store& store, const Process& rank) {
  schema::Frames frames =
      schema::frames_in_traceback(text_field(last_exception_of(store, rank), "traceback"));
  if (frames.empty()) frames = schema::frames_in_dump(rank.seen.stack);
  if (frames.empty()) return std::nullopt;
  return SavedStack{rank.end_unix_ns(), journal::unless_absent(rank.state.last_step),
                    std::move(frames)};
}

DumpTimes dump_times_of(store::Store& store, const RunView& run, std::optional<int> only_rank) {
  DumpTimes times;
  for (const Process* rank : chosen_ranks(run, run.latest(), only_rank)) {
    if (rank->status != Status::kRunning || rank->seen.stopped) continue;
    const auto event = last_own_event(store, *rank, schema::event::kStack);
    times[rank->header.id] = event ? event->unix_ns : 0;
  }
  return times;
}

Stacks group_stacks(store::Store& store, const RunView& run, const Attempt& attempt,
                    std::optional<int> only_rank, const DumpTimes& before) {
  Stacks stacks;
  std::map<std::pair<bool, schema::Frames>, StackGroup> groups;
  for (const Process* rank : chosen_ranks(run, attempt, only_rank)) {
    // Where a rank stood in a hang says more than the timeout that then ended it, and has workers.
    auto saved = latest_dump_of(store, *rank);
    const auto has_not_moved = [&] { return saved->unix_ns >= rank->state.last_move_unix_ns; };
    const bool is_running = rank->status == Status::kRunning;
    if (!is_running && (!saved || !has_not_moved() || !rank->seen.stack.empty())) {
      if (auto last = stack_at_end_of(store, *rank)) saved = std::move(last);
    }
    if (!saved || saved->frames.empty()) {
      stacks.ranks_without.push_back(rank->rank);
      continue;
    }
    const auto earlier = before.find(rank->header.id);
    const bool is_current =
        earlier != before.end() ? saved->unix_ns != earlier->second : has_not_moved();
    StackGroup& group = groups[{is_current, saved->frames}];
    if (group.ranks.empty() || to_seconds(saved->unix_ns) < group.time)
      std::tie(group.step, group.time) = std::pair(saved->step, to_seconds(saved->unix_ns));
    group.ranks.push_back(rank->rank);
    add_if_new(group.hosts, rank->header.machine.host);
    for (const schema::Frames& worker : saved->workers) {
      if (!schema::own_frames(worker).empty()) add_if_new(group.workers, worker);
    }
  }
  for (auto& [key, group] : groups) {
    std::tie(group.is_current, group.stack) = key;
    group.frames = schema::own_frames(group.stack);
    stacks.groups.push_back(std::move(group));
  }
  std::ranges::sort(stacks.groups, {}, [](const StackGroup& group) {
    return std::pair(group.ranks.size(), group.ranks[0]);
  });
  return stacks;
}

Json source_lines_of(store::Store& store, const RunView& run, int rank,
                     std::optional<int> attempt) {
  // By boot id, since containers with host names of their own may share an agent.
  std::set<std::string> machines;
  for (const Process& process : run.processes) {
    if (process.role == Process::Role::kRank && process.rank == rank)
      machines.insert(process.header.machine.boot_id);
  }
  Json files = Json::object();
  for (const Process& process : run.processes) {
    if (process.role != Process::Role::kAgent ||
        !machines.contains(process.header.machine.boot_id) ||
        process.attempt > attempt.value_or(process.attempt))
      continue;
    for (const store::Event& event : own_events(store, process, schema::event::kSourceLines)) {
      const Json data = parse_json(event.data);
      if (data.contains("lines") && data["lines"].is_object())
        files[text_field(data, "file")].update(data["lines"]);
    }
  }
  return files;
}

}  // namespace stepwatch::model
