#include "recorder/name_claim.h"

#include <fmt/format.h>

#include <thread>

#include "base/clock.h"
#include "base/text.h"
#include "journal/layout.h"
#include "journal/turns.h"
#include "recorder/earlier_attempts.h"
#include "recorder/launch.h"
#include "schema/variables.h"

namespace stepwatch::recorder {
namespace {

using journal::Header;
using namespace std::chrono_literals;

bool is_alone(const Header& header) { return header.world_size.value_or(header.rank ? 2 : 1) == 1; }

std::string variable_of(const Header& header, std::string_view name) {
  const auto found = header.environment.find(std::string(name));
  return found == header.environment.end() ? "" : found->second;
}

// What all the ranks of one launch share, and no other live launch has. Empty if there is no such
// thing.
std::string launch_of(Header header) {
  if (is_alone(header)) return "";
  header.command.clear();
  const DerivedName derived = derive_run_name(header);
  std::string launch = derived.reliable ? derived.name : "";
  // torchrun takes a new port when it restarts its ranks.
  const std::string port = variable_of(header, "MASTER_PORT");
  if (port.empty() || (derived.reliable && !variable_of(header, "TORCHELASTIC_RUN_ID").empty()))
    return launch;
  const std::string address = variable_of(header, "MASTER_ADDR");
  const bool is_local = address == "localhost" || address.starts_with("127.");
  return fmt::format("{} {}:{}", launch, is_local ? header.machine.host : address, port);
}

// A launch that can be told from others claims the name as a whole. Otherwise each rank can only
// see whether its own place is taken.
constexpr std::string_view kWholeJob = "job";

std::string slot_of(const Header& header) {
  return is_alone(header) || !launch_of(header).empty()
             ? std::string(kWholeJob)
             : fmt::format("rank{}", header.rank.value_or(0));
}

// How much speaks for `own` being the holder's job, started again.
int likeness(const Header& own, const Header& holder) {
  const std::string job = variable_of(own, "SLURM_JOB_ID");
  return (!job.empty() && job == variable_of(holder, "SLURM_JOB_ID") ? 2 : 0) +
         (own.command == holder.command ? 1 : 0);
}

bool is_same_job(const Header& own, const Header& holder) {
  const bool is_relative =
      own.machine.shares_pids_with(holder.machine) &&
      (own.process == holder.process || std::ranges::contains(own.ancestors, holder.process));
  // Some jobs start each node with an `srun` of its own.
  const auto slurm_job = [](const Header& header) { return variable_of(header, "SLURM_JOB_ID"); };
  const bool is_other_step = !slurm_job(own).empty() && slurm_job(own) == slurm_job(holder) &&
                             !is_alone(own) && own.world_size == holder.world_size &&
                             own.rank != holder.rank && own.machine.host != holder.machine.host;
  return is_relative || is_other_step ||
         (!launch_of(own).empty() && launch_of(own) == launch_of(holder));
}

bool is_recording(const Header& holder, const fs::path& directory) {
  // A live writer has a heartbeat every 2 s, which may come through a spool and a cache.
  constexpr auto kWatchingTime = 6s;
  constexpr int64_t kSilenceNs = 300 * kNanosPerSecond;
  const fs::path path = journal::journal_path(directory, holder);
  const Liveness known = liveness(holder.machine, holder.process, holder.start_unix_ns);
  if (known == Liveness::kDead) return false;
  const JournalTail first = tail_of(path);
  if (first.outcome || first.was_signalled) return false;
  // A spool is emptied of the journals that have ended.
  const bool is_starting = unix_ns() - holder.start_unix_ns < 10 * kNanosPerSecond;
  if (known == Liveness::kAlive)
    return fs::exists(path) || (is_starting && holder.destination.empty());
  if (unix_ns() - std::max(first.heartbeat_unix_ns, holder.start_unix_ns) > kSilenceNs)
    return false;
  for (auto waited = 0ms; waited < kWatchingTime; waited += 250ms) {
    std::this_thread::sleep_for(250ms);
    if (const JournalTail now = tail_of(path); now.heartbeat_unix_ns != first.heartbeat_unix_ns)
      return !now.outcome;
  }
  return false;
}

class Claim {
 public:
  Claim(Header own, int number, const fs::path& directory)
      : own_(with_number(std::move(own), number)),
        directory_(directory),
        turns_(turns_of(slot_of(own_))),
        had_journals_(fs::exists(journal::journal_path(directory, own_).parent_path())) {
    look();
  }

  const std::string& name() const { return own_.name; }
  bool was_ever_made() const { return turn_ > 0; }
  int likeness_to_holder() const { return holder_ ? likeness(own_, *holder_) : 0; }

  // By another rank of this launch.
  bool is_shared() const {
    return holder_ && holder_->process != own_.process && is_same_job(own_, *holder_);
  }

  bool is_held() const { return holder_ && is_recording(*holder_, directory_); }

  // Whether the same `stepwatch run --new` has made it.
  bool is_of_this_command() const {
    return holder_ && variable_of(*holder_, schema::variable::kNewRun) ==
                          variable_of(own_, schema::variable::kNewRun);
  }

  // A run that was imported, or recorded by an older release, has no claim.
  bool is_of_a_run() const {
    return was_ever_made() || (had_journals_ && slot_of(own_) == kWholeJob);
  }

  bool take() {
    constexpr int kMostTries = 10;
    // The other kind of launch claims another slot.
    if (!is_shared() &&
        is_rival(decode(turns_of(slot_of(own_) == kWholeJob ? "rank0" : kWholeJob).latest())))
      return false;
    for (int tries = 0; tries < kMostTries; ++tries, look()) {
      // Rank 0 renews a shared claim, whose holder may be of an attempt that is over.
      if (is_shared() && own_.rank.value_or(0) != 0) break;
      if (is_rival(holder_)) return false;
      if (turns_.take_after(turn_, encode(own_))) break;
    }
    return true;
  }

 private:
  static Header with_number(Header header, int number) {
    if (number > 1) header.name += fmt::format("-{}", number);
    return header;
  }

  static std::optional<Header> decode(const journal::Turns::Turn& turn) {
    return journal::decode_header(turn.note);
  }

  journal::Turns turns_of(std::string_view slot) const {
    return {directory_, journal::claims_folder(directory_) /
                            journal::run_folder_name(own_.project, own_.name) / slot};
  }

  bool is_rival(const std::optional<Header>& other) const {
    return other && !is_same_job(own_, *other) && is_recording(*other, directory_);
  }

  void look() {
    journal::Turns::Turn turn = turns_.latest();
    for (int waits = 0; turn.number > 0 && turn.note.empty() && waits < 10; ++waits) {
      std::this_thread::sleep_for(10ms);
      turn = turns_.latest();
    }
    turn_ = turn.number;
    holder_ = decode(turn);
  }

  Header own_;
  fs::path directory_;
  journal::Turns turns_;
  bool had_journals_;  // before the claim was looked at, since a rank makes its claim first
  uint64_t turn_ = 0;
  std::optional<Header> holder_;
};

}  // namespace

std::string claim_name(Header own, const fs::path& directory) {
  const auto new_run = environment(schema::variable::kNewRun);
  if (new_run) own.environment[std::string(schema::variable::kNewRun)] = *new_run;
  const auto is_off_limits = [&](const Claim& claim) {
    return new_run && claim.is_of_a_run() && !claim.is_of_this_command();
  };
  // An earlier launch may have had the same address, which under --new must not count.
  const auto is_ours = [&](const Claim& claim) {
    return claim.is_shared() && (!is_off_limits(claim) || claim.is_held());
  };

  // A rank that starts late follows its launch, even if the other job has ended by now. A job that
  // starts again goes back to the number that it had.
  int likeliest = 1;
  for (int number = 1, best = 0;; ++number) {
    Claim claim(own, number, directory);
    if (is_ours(claim) && (own.attach || claim.take())) return claim.name();
    if (claim.likeness_to_holder() > best)
      std::tie(best, likeliest) = std::pair(claim.likeness_to_holder(), number);
    if (number > 1 && !claim.is_of_a_run()) break;
  }
  if (own.attach) return own.name;
  if (Claim claim(own, likeliest, directory); !is_off_limits(claim) && claim.take())
    return claim.name();
  // Any other run with a numbered name is another job's, and must not be continued.
  for (int number = 2;; ++number) {
    Claim claim(own, number, directory);
    if ((!claim.is_of_a_run() || is_ours(claim)) && claim.take()) return claim.name();
  }
}

}  // namespace stepwatch::recorder
