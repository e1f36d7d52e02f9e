#include "recorder/name_claim.h"

#include <fmt/format.h>

#include <thread>

#include "base/clock.h"
#include "journal/layout.h"
#include "journal/turns.h"
#include "recorder/earlier_attempts.h"
#include "recorder/launch.h"

namespace stepwatch::recorder {
namespace {

using journal::Header;
using namespace std::chrono_literals;

bool is_alone(const Header& header) { return header.world_size.value_or(header.rank ? 2 : 1) == 1; }

// What all the ranks of one launch share, and no other launch has. Empty if there is no such thing.
std::string launch_of(Header header) {
  header.command.clear();
  const DerivedName derived = derive_run_name(header);
  return derived.reliable && !is_alone(header) ? derived.name : "";
}

// A launch that can be told from others claims the name as a whole. Otherwise each rank can only
// see whether its own place is taken.
std::string slot_of(const Header& header) {
  return is_alone(header) || !launch_of(header).empty()
             ? "job"
             : fmt::format("rank{}", header.rank.value_or(0));
}

bool is_same_job(const Header& own, const Header& holder) {
  const bool is_relative =
      own.machine.shares_pids_with(holder.machine) &&
      (own.process == holder.process || std::ranges::contains(own.ancestors, holder.process));
  // Some jobs start each node with an `srun` of its own.
  const auto slurm_job = [](const Header& header) {
    const auto found = header.environment.find("SLURM_JOB_ID");
    return found == header.environment.end() ? "" : found->second;
  };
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
        turns_(directory, journal::claims_folder(directory) /
                              journal::run_folder_name(own_.project, own_.name) / slot_of(own_)),
        had_journals_(fs::exists(journal::journal_path(directory, own_).parent_path())) {
    look();
  }

  const std::string& name() const { return own_.name; }
  bool was_ever_made() const { return turn_ > 0; }
  // A run that was imported, or recorded by an older release, has no claim.
  bool is_of_a_run() const { return was_ever_made() || (had_journals_ && slot_of(own_) == "job"); }
  // By another rank of this launch.
  bool is_shared() const {
    return holder_ && holder_->process != own_.process && is_same_job(own_, *holder_);
  }

  bool take() {
    constexpr int kMostTries = 10;
    for (int tries = 0; tries < kMostTries && !is_shared(); ++tries, look()) {
      if (holder_ && !is_same_job(own_, *holder_) && is_recording(*holder_, directory_))
        return false;
      if (turns_.take_after(turn_, encode(own_))) break;
    }
    return true;
  }

 private:
  static Header with_number(Header header, int number) {
    if (number > 1) header.name += fmt::format("-{}", number);
    return header;
  }

  void look() {
    journal::Turns::Turn turn = turns_.latest();
    for (int waits = 0; turn.number > 0 && turn.note.empty() && waits < 10; ++waits) {
      std::this_thread::sleep_for(10ms);
      turn = turns_.latest();
    }
    turn_ = turn.number;
    holder_ = journal::decode_header(turn.note);
  }

  Header own_;
  fs::path directory_;
  journal::Turns turns_;
  bool had_journals_;  // before the claim was looked at, since a rank makes its claim first
  uint64_t turn_ = 0;
  std::optional<Header> holder_;
};

}  // namespace

std::string claim_name(const Header& own, const fs::path& directory) {
  // A rank that starts late must follow its launch, even if the other job has ended by now.
  for (int number = 1;; ++number) {
    const Claim claim(own, number, directory);
    if (claim.is_shared()) return claim.name();
    if (!claim.was_ever_made()) break;
  }
  for (int number = 1;; ++number) {
    Claim claim(own, number, directory);
    // An ended run with a numbered name is another job's, and must not be continued.
    if ((number == 1 || claim.is_shared() || !claim.is_of_a_run()) && claim.take())
      return claim.name();
  }
}

}  // namespace stepwatch::recorder
