#include "analysis/hang_findings.h"

#include <fmt/format.h>

#include <map>

#include "analysis/wording.h"
#include "base/text.h"
#include "schema/events.h"
#include "schema/layout.h"

namespace stepwatch::analysis {
namespace {

namespace cause = schema::cause;

constexpr size_t kBlamedShown = 4;

// "all_reduce of tp", or nothing.
std::string awaited_by(const RankState& rank) {
  const schema::Wait& wait = rank.wait;
  if (wait.operation.empty() || rank.waits_on_device || !rank.waiting) return "";
  return wait.group.empty() ? wait.operation : fmt::format("{} of {}", wait.operation, wait.group);
}

std::string place_of_device(const schema::DevicePosition& device) {
  return fmt::format("in {}{}", device.phase.empty() ? "its own work" : device.phase,
                     device.step ? fmt::format(" at step {}", *device.step) : "");
}

std::string describe_culprit(const RankState& rank, std::string_view why) {
  const std::string who = fmt::format("Rank {} on {}", rank.rank.number, host_name(rank.rank));
  if (rank.status == Status::kFinished)
    return fmt::format("{} left its training {}.", who, place_of(rank));
  if (why == cause::kStopped) {
    return fmt::format("{} {} {}.", who,
                       rank.stopped ? "was stopped, as by SIGSTOP or a debugger," : "went silent",
                       place_of(rank));
  }
  if (why == cause::kDeviceStuck && rank.device) {
    return fmt::format("{} has a GPU that stands {}, while its host has run on and stands {}.", who,
                       place_of_device(*rank.device), place_of(rank));
  }
  const bool has_run_out = why == cause::kUnevenSteps && rank.out_of_data == true;
  const char* const doing = rank.waiting || rank.activity.empty() ? ""
                            : rank.activity == schema::activity::kTransferring
                                ? ", and is reading or writing data"
                            : rank.activity == schema::activity::kBusy ? ", and is busy"
                                                                       : ", and does nothing";
  return fmt::format("{} {}stands {}{}.", who, has_run_out ? "has run out of data, and " : "",
                     place_of(rank), doing);
}

void describe_others(const Ranks& ranks, Finding& finding) {
  std::map<std::string, Ranks> others;
  for (const RankState* rank : ranks) {
    if (std::ranges::binary_search(finding.ranks, rank->rank.number)) continue;
    others[rank->stopped ? "Stopped " + place_of(*rank)
           : rank->waits_on_device && rank->device && !rank->device->is_idle
               ? "With GPUs that wait " + place_of_device(*rank->device)
           : rank->waiting ? "Waiting " + place_of(*rank)
                           : "Standing " + place_of(*rank)]
        .push_back(rank);
  }
  for (const auto& [place, there] : others) {
    if (finding.evidence.size() < 2 * kBlamedShown)
      finding.evidence.push_back(fmt::format("{}: {}.", place, format_ranks(numbers_of(there))));
  }
}

std::string no_progress(const RankState& stalled) {
  return fmt::format(
      "The job {} no progress for {}: ", stalled.status == Status::kRunning ? "has made" : "made",
      format_duration(stalled.quiet_seconds));
}

std::string what_is_wrong(const Blame& blame, const RankState& example) {
  const std::string who = format_ranks(numbers_of(blame.ranks));
  if (blame.ranks.empty()) {
    if (blame.cause == cause::kCollectiveMismatch)
      return "its ranks wait for each other in different collectives.";
    return fmt::format("its ranks stand {}, and none can be singled out.", place_of(example));
  }
  if (blame.cause == cause::kUnevenSteps)
    return fmt::format("{} had {} steps than the others.", who, example.in_step ? "more" : "fewer");
  if (blame.cause == cause::kCollectiveMismatch)
    return fmt::format("{} went to another collective than the others, {}.", who,
                       place_of(example));
  if (blame.cause == cause::kNetwork)
    return fmt::format("{} all arrived {}, and it never ended.", who, place_of(example));
  if (blame.cause == cause::kDeviceStuck && example.device)
    return fmt::format("the GPU of {} stopped {}.", who, place_of_device(*example.device));
  if (!example.step) return fmt::format("{} never got past its start.", who);
  if (example.phase.empty()) return fmt::format("{} never got past step {}.", who, *example.step);
  return fmt::format("{} never got past {} {} step {}.", who, example.phase,
                     example.in_step ? "at" : "after", *example.step);
}

}  // namespace

std::string place_of(const RankState& rank) {
  const std::string awaited = awaited_by(rank);
  const std::string& phase = awaited.empty() ? rank.phase : awaited;
  if (!rank.step) return (phase.empty() ? "" : "in " + phase + " ") + "before the first step";
  if (phase.empty()) return fmt::format("{} step {}", rank.in_step ? "in" : "after", *rank.step);
  return fmt::format("in {} {} step {}", phase, rank.in_step ? "at" : "after", *rank.step);
}

std::string advice_for_hang(std::string_view why, const std::string& host) {
  constexpr std::string_view kStacks = "`stepwatch stacks` shows where every rank stands.";
  const std::pair<std::string_view, std::string> by_cause[] = {
      {cause::kStuck,
       fmt::format(
           "Look at the process on {}. {} If it does not recover, restart from a checkpoint.", host,
           kStacks)},
      {cause::kStopped, fmt::format("Check that {} is up, and that no debugger or SIGSTOP holds "
                                    "the process. SIGCONT lets a stopped one go on.",
                                    host)},
      {cause::kNeverJoined,
       "Read the output of the ranks that are missing, and check that the launcher started them, "
       "and that they can reach MASTER_ADDR."},
      {cause::kCollectiveMismatch,
       "Every rank of a group must call the same collectives in the same order. Look for a branch "
       "that depends on the batch or on the rank. A restart will stop at the same place."},
      {cause::kUnevenSteps,
       "Give every rank the same number of batches: pad or cut the shards, or let the ranks agree "
       "to stop. DDP also has `model.join()`."},
      {cause::kDeviceStuck,
       fmt::format(
           "Look for XIDs and for a kernel that never ends, with `nvidia-smi` and the kernel's log "
           "on {}. Restart from a checkpoint, and drain the host if it happens again.",
           host)},
      {cause::kLoader,
       fmt::format("Look at the loader's workers on {}, and at the storage and the sample that "
                   "they read. A `timeout` on the DataLoader turns this into an error.",
                   host)},
      {cause::kNetwork,
       "The ranks reached the collective, so check the links and switches between them, and that "
       "all passed tensors of the same size. Then restart from a checkpoint."}};
  for (const auto& [known, advice] : by_cause) {
    if (known == why) return advice;
  }
  return fmt::format(
      "Compare the ranks' stacks. {} Mark collectives with `wait=True` and their `group`, and long "
      "saves as a `checkpoint` phase.",
      kStacks);
}

Finding describe_hang(const Ranks& ranks, const Blame& blame, const RankState& stalled) {
  const RankState& example = blame.ranks.empty() ? stalled : *blame.ranks[0];
  Finding finding{.kind = schema::kind::kHang,
                  .ranks = numbers_of(blame.ranks),
                  .since_step = example.step,
                  .lost_seconds = stalled.quiet_seconds,
                  .summary = no_progress(stalled) + what_is_wrong(blame, example),
                  .advice = advice_for_hang(
                      blame.cause, blame.ranks.empty() ? "the hosts" : host_name(example.rank)),
                  .cause = std::string(blame.cause)};
  if (!example.phase.empty()) finding.phase = example.phase;
  finding.witness = example.rank.number;
  // A process that is stopped was stopped by someone, while one that went silent lost its host.
  finding.blames_host =
      !blame.ranks.empty() &&
      (blame.cause == cause::kDeviceStuck || (blame.cause == cause::kStopped && !example.stopped));
  if (blame.cause == cause::kDeviceStuck && example.device) {
    finding.phase =
        example.device->phase.empty() ? std::nullopt : std::optional(example.device->phase);
    finding.since_step = example.device->step;
  } else if (!example.in_step &&
             (blame.cause == cause::kUnevenSteps || blame.cause == cause::kLoader)) {
    // The step that cannot be done is the one that the others have begun.
    for (const RankState* rank : ranks)
      finding.since_step = std::max(finding.since_step, rank->step);
  }
  if (blame.cause == cause::kStuck && example.is_paused()) {
    finding.advice = fmt::format(
        "Check the storage and the process on {}. If it is only slow, raise the collectives' "
        "timeout and `hang_seconds`.",
        host_name(example.rank));
  }
  for (const RankState* rank :
       std::span(blame.ranks).first(std::min(blame.ranks.size(), kBlamedShown)))
    finding.evidence.push_back(describe_culprit(*rank, blame.cause));
  describe_others(ranks, finding);
  if (any(ranks, &RankState::stopped_for_hang))
    finding.evidence.emplace_back("stepwatch then ended the ranks, as `--on-hang stop` asks.");
  return finding;
}

Finding describe_missing_start(const Ranks& ranks, const std::vector<int>& absent,
                               const RankState& stalled) {
  Finding finding{
      .kind = schema::kind::kHang,
      .ranks = absent,
      .lost_seconds = stalled.quiet_seconds,
      .summary = no_progress(stalled) + fmt::format("{} never joined it.", format_ranks(absent)),
      .advice = advice_for_hang(cause::kNeverJoined, ""),
      .cause = std::string(cause::kNeverJoined)};
  finding.witness = absent[0];
  std::vector<int> unrecorded;
  std::ranges::set_difference(absent, numbers_of(ranks), std::back_inserter(unrecorded));
  if (unrecorded.empty()) {
    finding.summary =
        no_progress(stalled) +
        fmt::format("{} never reached the set-up that the others wait in.", format_ranks(absent));
    finding.advice =
        "Look at what those ranks are doing. If they only load or prepare something slowly, let "
        "the others wait for that at a barrier, or raise `hang_seconds`.";
  } else {
    finding.evidence.push_back(fmt::format("There is no sign that {} reached `init_process_group`.",
                                           format_ranks(unrecorded)));
  }
  for (const RankState* rank : ranks) {
    if (std::ranges::binary_search(absent, rank->rank.number) &&
        finding.evidence.size() < kBlamedShown)
      finding.evidence.push_back(describe_culprit(*rank, cause::kNeverJoined));
  }
  describe_others(ranks, finding);
  return finding;
}

}  // namespace stepwatch::analysis
