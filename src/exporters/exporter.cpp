#include "exporters/exporter.h"

#include <thread>

#include "base/clock.h"
#include "journal/layout.h"

namespace stepwatch::exporters {
namespace {

// When this destination was first used. Runs that had ended before then are not sent to it.
int64_t first_use_of(const fs::path& state_folder, int64_t start_unix_ns) {
  const fs::path path = state_folder / "since";
  if (const auto saved = parse_number<int64_t>(read_small_file(path).value_or(""))) return *saved;
  create_folders_in(state_folder.parent_path().parent_path(), state_folder);
  AtomicFile file(path);
  file.append(std::to_string(start_unix_ns));
  file.commit();
  return start_unix_ns;
}

}  // namespace

Exporter::Exporter(Spec spec, Scope scope) : spec_(std::move(spec)), scope_(std::move(scope)) {
  const fs::path folder =
      journal::exports_folder(scope_.directory) / (spec_.kind + "-" + digest_of(spec_.target));
  context_ = {folder, scope_.working_directory, first_use_of(folder, scope_.start_unix_ns)};
  const fs::path leased =
      scope_.rank ? state_path_of(journal::run_folder_name(scope_.rank->project, scope_.rank->name))
                  : folder / "server";
  lease_.emplace(journal::Turns(scope_.directory, leased.string() + ".lease"));
  destination_ = spec_.kind == "gcm"    ? cloud_monitoring(spec_, context_)
                 : spec_.kind == "otlp" ? open_telemetry(spec_)
                                        : alerts(spec_, context_);
  if (!destination_->policy().reports_incidents) return;
  incidents_.emplace(scope_.directory, scope_.rank ? std::optional(journal::run_folder_name(
                                                         scope_.rank->project, scope_.rank->name))
                                                   : std::nullopt);
}

std::shared_ptr<Exporter> Exporter::start(Spec spec, Scope scope) {
  std::shared_ptr<Exporter> exporter(new Exporter(std::move(spec), std::move(scope)));
  exporter->announce();
  std::thread([exporter] { exporter->work(); }).detach();
  return exporter;
}

Counters Exporter::counters() const {
  const std::scoped_lock lock(mutex_);
  return counters_;
}

void Exporter::finish() {
  const std::scoped_lock lock(mutex_);
  is_finishing_ = true;
  changed_.notify_all();
}

void Exporter::stop() {
  const std::scoped_lock lock(mutex_);
  is_stopping_ = true;
  changed_.notify_all();
}

bool Exporter::await_end(Deadline deadline) {
  std::unique_lock lock(mutex_);
  return changed_.wait_until(lock, deadline, [&] { return has_ended_; });
}

// Returns false if it is to stop.
bool Exporter::pause(double seconds, bool until_finishing) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::duration<double>(seconds),
                    [&] { return is_stopping_ || (until_finishing && is_finishing_); });
  return !is_stopping_;
}

void Exporter::announce() {
  const std::string notice = destination_->start_notice();
  if (*scope_.exports_run_status && !std::exchange(has_announced_, true) && !notice.empty())
    scope_.notify(logging::Level::kNotice, notice);
}

void Exporter::work() {
  constexpr double kSecondsBetweenLastRounds = 1;
  while (true) {
    announce();
    std::unique_lock lock(mutex_);
    const bool is_last = is_finishing_;
    lock.unlock();
    const bool is_complete = do_round();
    if ((is_last && is_complete) ||
        !pause(is_last ? kSecondsBetweenLastRounds : destination_->policy().interval_seconds,
               !is_last))
      break;
  }
  try {
    lease_->give_up();
  } catch (const std::system_error& error) {
    logging::debug("the lease is left to expire: {}", error.what());
  }
  const std::scoped_lock lock(mutex_);
  has_ended_ = true;
  changed_.notify_all();
}

// Nothing while it is not known which runs have a status.
std::optional<Statuses> Exporter::look_at_runs() {
  if (!*scope_.exports_run_status) return Statuses();
  if (!incidents_) return scope_.judge->look(std::chrono::seconds(2));
  Statuses diagnosed;
  try {
    // A small run is diagnosed within this time, so that its findings need not wait for a round.
    diagnosed = scope_.judge->look(std::chrono::milliseconds(100)).value_or(Statuses());
  } catch (const std::exception& error) {
    note_failure(error.what());
  }
  return incidents_->look(diagnosed);
}

// Returns whether nothing more is to come.
bool Exporter::do_round() try {
  // A folder that changed more recently than this may hold journals that are not indexed yet.
  constexpr int64_t kQuietFolderNs = 120 * kNanosPerSecond;
  const fs::path runs = journal::runs_folder(scope_.directory);
  const int64_t began_unix_ns = unix_ns();
  const std::optional<Statuses> known = look_at_runs();
  const Statuses statuses = known.value_or(Statuses());
  bool is_complete = true;
  for (const std::string& folder :
       scope_.rank ? std::vector{journal::run_folder_name(scope_.rank->project, scope_.rank->name)}
                   : list_folder(runs)) {
    const int64_t modified = modified_unix_ns(runs / folder);
    const auto found = statuses.find(folder);
    const RunStatus* const status = found == statuses.end() ? nullptr : found->second.get();
    const bool is_final =
        known && (found == statuses.end() || (status != nullptr && status->is_final()));
    const bool is_history = !scope_.rank && status == nullptr && modified < context_.since_unix_ns;
    if (is_history || (done_.contains(folder) && done_[folder] == modified && is_final)) continue;
    try {
      const bool is_done = export_run(folder, status) && is_final;
      is_complete &= is_done;
      if (is_done) followers_.erase(folder);
      if (is_done && modified < began_unix_ns - kQuietFolderNs) done_[folder] = modified;
    } catch (const std::exception& error) {
      note_failure(error.what());
      is_complete = false;
    }
  }
  return is_complete;
} catch (const std::exception& error) {
  note_failure(error.what());
  return false;
}

std::optional<std::string> Exporter::host() const {
  return scope_.rank ? std::optional(scope_.rank->machine.host) : std::nullopt;
}

fs::path Exporter::state_path_of(const std::string& folder) const {
  return context_.state_folder / (folder + "." + host().transform(digest_of).value_or("server"));
}

uint64_t Exporter::count_unsent() const {
  const int64_t deadline_ns = monotonic_ns() + kNanosPerSecond;
  const std::string folder = journal::run_folder_name(scope_.rank->project, scope_.rank->name);
  Outbox outbox(state_path_of(folder));
  uint64_t points = outbox.points();
  if (destination_->policy().reports_incidents) return points;
  Follower(journal::runs_folder(scope_.directory) / folder, spec_, context_.since_unix_ns, host())
      .read(
          outbox.state(), [&](const Sample&) { ++points; },
          [&] { return monotonic_ns() > deadline_ns; });
  return points;
}

bool Exporter::export_run(const std::string& folder, const RunStatus* status) {
  constexpr size_t kMaxWaitingRequests = 1000;
  // Other runs get their turn even while this one is behind.
  const int64_t turn_ends_ns = monotonic_ns() + 5 * kNanosPerSecond;
  if (!lease_->hold()) return false;
  Outbox outbox(state_path_of(folder));
  Follower& follower = followers_
                           .try_emplace(folder, journal::runs_folder(scope_.directory) / folder,
                                        spec_, context_.since_unix_ns, host())
                           .first->second;
  for (bool has_more = true; has_more;) {
    const bool has_room = empty_outbox(outbox) || (destination_->policy().prepares_while_down &&
                                                   outbox.size() < kMaxWaitingRequests);
    if (!has_room || monotonic_ns() > turn_ends_ns) return false;
    Prepared prepared = destination_->prepare(follower, status, outbox.state());
    if (!lease_->hold()) return false;
    has_more = follower.has_more() && !prepared.requests.empty();
    outbox.fill(std::move(prepared.requests));
    if (prepared.loss.points > 0) note_loss(prepared.loss);
  }
  return empty_outbox(outbox) && !follower.may_grow();
}

// Returns false if it was stopped first, or must wait before trying again.
bool Exporter::empty_outbox(Outbox& outbox) {
  constexpr double kLongestWaitSeconds = 600;
  while (!outbox.empty() && monotonic_ns() >= retry_at_ns_ && pause(0) && lease_->hold()) {
    const Request& request = outbox.front();
    Outcome outcome{
        .loss = {request.points, "a request was cut off by a restart, and may not have arrived"}};
    if (!outbox.is_in_doubt() || !destination_->policy().refuses_repeats || request.points == 0) {
      outbox.set_in_doubt(true);
      try {
        outcome = destination_->send(request);
      } catch (const Error& error) {
        outcome = {true, {0, error.what()}};
      }
    }
    outcome.try_again ? outbox.set_in_doubt(false) : outbox.pop();
    {
      const std::scoped_lock lock(mutex_);
      counters_.waiting = outbox.points();
      counters_.is_failing = outcome.try_again || (!outcome.loss.reason.empty() &&
                                                   outcome.loss.points == request.points);
      if (!outcome.try_again) counters_.sent += request.points - outcome.loss.points;
    }
    if (outcome.try_again) {
      note_failure(outcome.loss.reason);
      const double seconds = std::clamp(outcome.after_seconds.value_or(0), backoff_.next_seconds(),
                                        kLongestWaitSeconds);
      retry_at_ns_ = monotonic_ns() + static_cast<int64_t>(seconds * kNanosPerSecond);
    } else {
      backoff_.reset();
      if (outcome.loss.points > 0 || !outcome.loss.reason.empty()) note_loss(outcome.loss);
    }
  }
  return outbox.empty();
}

void Exporter::note_loss(const Loss& loss) {
  const std::scoped_lock lock(mutex_);
  counters_.lost += loss.points;
  counters_.reason = loss.reason;
  if (!std::exchange(warned_of_loss_, true))
    scope_.notify(
        logging::Level::kWarning,
        fmt::format("export to {}: not all was accepted ({}); further losses are only counted",
                    spec_.label(), loss.reason));
}

void Exporter::note_failure(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  counters_.is_failing = true;
  counters_.reason = reason;
  if (!std::exchange(warned_of_failure_, true))
    scope_.notify(logging::Level::kWarning,
                  fmt::format("export to {} fails ({}); it is tried again", spec_.label(), reason));
}

}  // namespace stepwatch::exporters
