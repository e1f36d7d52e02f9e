#include "query/run_view.h"

#include <algorithm>

#include "analysis/crash.h"
#include "base/clock.h"
#include "query/agent_reports.h"
#include "query/attempts.h"
#include "query/status.h"

namespace stepwatch::query {
namespace {

// A relay's journal ends with its server, not with the job, so only the latest says how the job is.
void keep_only_latest_relay(std::vector<Member>& members) {
  Member* latest = nullptr;
  for (Member& member : members) {
    if (member.header.writer != journal::kRelayWriter) continue;
    Member* earlier = &member;
    if (latest == nullptr || latest->state.last_unix_ns < member.state.last_unix_ns)
      std::swap(earlier, latest);
    if (earlier != nullptr) earlier->status = Status::kFinished;
  }
}

void describe_attempt(const std::vector<Member>& members, int64_t now_unix_ns, Attempt& attempt) {
  std::ranges::sort(attempt.ranks, {}, [&](size_t i) { return members[i].rank; });
  attempt.start_unix_ns = INT64_MAX;
  int64_t end = INT64_MIN;
  bool any_running = false;
  for (const size_t index : attempt.ranks) {
    const Member& member = members[index];
    attempt.world_size =
        std::max({attempt.world_size, member.header.world_size.value_or(1), member.rank + 1});
    attempt.start_unix_ns = std::min(attempt.start_unix_ns, member.header.start_unix_ns);
    end = std::max(end, member.end_unix_ns());
    any_running |= member.status == Status::kRunning;
    if (const int64_t step = member.state.first_step;
        step != journal::kAbsent && member.role == Member::Role::kRank) {
      attempt.first_step = std::min(attempt.first_step.value_or(step), step);
    }
  }
  if (!any_running) attempt.end_unix_ns = std::max(end, attempt.start_unix_ns);
  std::vector<analysis::RankState> ended;
  std::vector<size_t> places;
  for (const size_t index : attempt.ranks) {
    if (members[index].status == Status::kRunning || members[index].status == Status::kFinished)
      continue;
    ended.push_back(state_of(members[index], now_unix_ns));
    places.push_back(index);
  }
  if (const auto cause = analysis::find_first_cause(ended)) attempt.first_cause = places[*cause];
  attempt.status = attempt.first_cause ? members[*attempt.first_cause].status
                   : any_running       ? Status::kRunning
                                       : Status::kFinished;
}

}  // namespace

std::string_view name_of(Status status) {
  constexpr std::string_view kNames[] = {"running",    "finished", "failed",
                                         "terminated", "killed",   "lost"};
  return kNames[static_cast<size_t>(status)];
}

std::optional<int64_t> RunView::end_unix_ns() const {
  const auto end = latest().end_unix_ns;
  return end ? std::max(*end, start_unix_ns()) : end;
}

uint64_t RunView::dropped() const {
  uint64_t total = 0;
  for (const Member& member : members) total += member.state.dropped.total();
  return total;
}

RunView load_run(store::Store& store, const store::RunEntry& entry) {
  RunView run{entry, {}, {}, unix_ns()};
  for (store::JournalEntry& journal : store.journals(entry.id))
    run.members.push_back({std::move(journal)});
  apply_agent_reports(store, run.members);
  for (Member& member : run.members) member.status = status_of(member, run.read_at_unix_ns);
  keep_only_latest_relay(run.members);
  run.attempts.resize(assign_attempts(run.members));

  // A run that was only ever attached to has nothing else to take its status from.
  const bool has_ranks = std::ranges::count(run.members, Member::Role::kRank, &Member::role) > 0;
  for (size_t i = 0; i < run.members.size(); ++i) {
    if (run.members[i].role == Member::Role::kRank || !has_ranks) {
      run.attempts[run.members[i].attempt - 1].ranks.push_back(i);
    }
  }
  for (size_t i = 0; i < run.attempts.size(); ++i) {
    run.attempts[i].number = static_cast<int>(i) + 1;
    describe_attempt(run.members, run.read_at_unix_ns, run.attempts[i]);
  }
  return run;
}

}  // namespace stepwatch::query
