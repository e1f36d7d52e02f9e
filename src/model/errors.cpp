#include "model/errors.h"

#include <algorithm>
#include <cctype>
#include <ranges>

#include "base/clock.h"
#include "base/text.h"
#include "model/events.h"
#include "schema/causes.h"
#include "schema/events.h"

namespace stepwatch::model {
namespace {

constexpr size_t kMostAttempts = 10;
constexpr size_t kMostGroups = 20;
constexpr size_t kMostOfARank = 100;

// Each rank's message has its own rank, address, port or size in it.
std::string without_numbers(std::string_view message) {
  std::string rest;
  for (const std::string_view word : split(message, " \n:=,()[]")) {
    if (std::ranges::none_of(word, [](unsigned char c) { return std::isdigit(c) != 0; }))
      rest.append(word).append(" ");
  }
  return rest;
}

template <typename Group>
size_t cut_to_limit(std::vector<Group>& groups) {
  const size_t left_out = groups.size() - std::min(groups.size(), kMostGroups);
  groups.resize(groups.size() - left_out);
  return left_out;
}

auto order_of(const ExceptionGroup& group) { return std::pair(!group.is_first_cause, group.time); }

std::vector<ExceptionGroup> group_exceptions(store::Store& store, const RunView& run,
                                             const Attempt& attempt) {
  std::map<std::tuple<std::string, std::string, schema::Frames>, ExceptionGroup> alike;
  for (const Process& process : run.processes) {
    if (process.attempt != attempt.number || process.role == Process::Role::kAgent) continue;
    const bool ended_attempt = attempt.first_cause &&
                               &run.processes[*attempt.first_cause] == &process &&
                               !process.state.exception.empty();
    auto events = store.events(process.id, schema::event::kException, kMostOfARank);
    std::erase_if(events, [](const store::Event& event) { return event.by_user; });
    for (const store::Event& event : events) {
      const Json data = parse_json(event.data);
      ExceptionGroup one{.is_first_cause = ended_attempt && &event == &events.back(),
                         .rank = process.rank,
                         .host = process.header.machine.host,
                         .step = journal::unless_absent(event.step),
                         .time = to_seconds(event.unix_ns),
                         .type = text_field(data, "class"),
                         .message = text_field(data, "message"),
                         .traceback = text_field(data, "traceback")};
      one.frames = schema::own_frames(schema::frames_in_traceback(one.traceback));
      ExceptionGroup& group = alike[{one.type, without_numbers(one.message), one.frames}];
      if (group.count == 0 || order_of(one) < order_of(group)) {
        one.ranks = std::move(group.ranks);
        one.count = group.count;
        group = std::move(one);
      }
      ++group.count;
      group.ranks.push_back(process.rank);
    }
  }
  std::vector<ExceptionGroup> groups;
  for (ExceptionGroup& group : alike | std::views::values) {
    std::ranges::sort(group.ranks);
    group.ranks.erase(std::ranges::unique(group.ranks).begin(), group.ranks.end());
    groups.push_back(std::move(group));
  }
  std::ranges::sort(groups, {}, order_of);
  return groups;
}

}  // namespace

Errors errors_of(store::Store& store, const RunView& run, std::optional<int> only_attempt) {
  Errors errors;
  for (const Attempt& attempt : run.attempts | std::views::reverse) {
    if (only_attempt.value_or(attempt.number) != attempt.number) continue;
    if (errors.attempts.size() == kMostAttempts) {
      ++errors.attempts_left_out;
      continue;
    }
    AttemptErrors found{.attempt = attempt.number,
                        .exceptions = group_exceptions(store, run, attempt),
                        .stacks = group_stacks(store, run, attempt, {}, {}).groups};
    if (attempt.first_cause) found.cause_rank = run.processes[*attempt.first_cause].rank;
    // The frames of an exception are shown with it.
    std::erase_if(found.stacks, [&](const StackGroup& stack) {
      return std::ranges::any_of(found.exceptions, [&](const ExceptionGroup& exception) {
        return stack.stack == schema::frames_in_traceback(exception.traceback);
      });
    });
    // Whoever waits for others is no cause, however rare its stack.
    std::ranges::stable_partition(found.stacks, [](const StackGroup& group) {
      if (group.stack.empty()) return true;
      const auto& [file, line, function] = group.stack.front();
      return !schema::is_waiting_frame(
          fmt::format("File \"{}\", line {} in {}", file, line, function));
    });
    found.exceptions_left_out = cut_to_limit(found.exceptions);
    found.stacks_left_out = cut_to_limit(found.stacks);
    if (!found.exceptions.empty() || !found.stacks.empty())
      errors.attempts.push_back(std::move(found));
  }
  return errors;
}

}  // namespace stepwatch::model
