#include "recorder/recorder.h"

#include <ranges>

#include <csignal>

#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"
#include "base/server_address.h"
#include "base/text.h"
#include "journal/layout.h"
#include "recorder/capture/capture.h"
#include "recorder/process_hooks.h"
#include "recorder/verdict_link.h"
#include "schema/labels.h"
#include "schema/settings.h"
#include "schema/variables.h"

namespace stepwatch::recorder {

using journal::DocumentKind;
using journal::kAbsent;
using journal::Outcome;
using journal::RecordType;

namespace {

std::string how_to_look(const RunSetup& setup) {
  const journal::Header& header = setup.header;
  const std::string run =
      header.project == journal::kDefaultProject ? header.name : header.project + "/" + header.name;
  const bool is_served = is_server_address(header.destination);
  const std::string place = is_served ? header.destination : setup.directory.string();
  return fmt::format("recording {} {} {}; see it with: stepwatch show {} {} {}{}", run,
                     is_served ? "to" : "in", place, is_served ? "--server" : "--dir",
                     shell_word(place), run.starts_with('-') ? "-- " : "", shell_word(run));
}

}  // namespace

std::shared_ptr<Recorder> Recorder::open(const Options& options, std::shared_ptr<Disk> disk) {
  guard_descriptors();
  auto recorder = std::make_shared<Recorder>(set_up_run(options), options.strict, std::move(disk));
  const RunSetup& setup = recorder->setup_;
  if (setup.disabled) return recorder;
  for (const std::string& problem : setup.rejected) recorder->report(problem, problem);
  if (setup.header.rank.value_or(0) == 0 &&
      !environment_switch(schema::variable::kQuiet).value_or(false)) {
    notice(how_to_look(setup));
    if (!setup.header.attach) ask_for_verdict(setup);
  }
  for (const std::string& advice : setup.advice) recorder->warnings_.warn(advice, advice);

  watch_process_for(recorder);
  try {
    {
      const Lock lock(*recorder);
      recorder->start_session(setup.header);
    }
    for (const std::string_view name : schema::setting::kAll) {
      if (const auto text = environment(schema::environment_variable_of(name)))
        recorder->write_setting(name, *text);
    }
    if (const auto group = options.group ? options.group : environment(schema::variable::kGroup))
      recorder->write_fields(DocumentKind::kLabels, to_text({{schema::label::kGroup, *group}}));
    if (const auto config = environment(schema::variable::kConfig))
      recorder->write_fields(DocumentKind::kConfig, *config);
  } catch (const Error&) {
    recorder->finish(1);
    throw;
  }
  if (setup.keeps_output) keep_output_in(recorder);
  return recorder;
}

Recorder::Recorder(RunSetup setup, bool strict, std::shared_ptr<Disk> disk)
    : setup_(std::move(setup)),
      strict_(strict),
      disk_(std::move(disk)),
      finished_(setup_.disabled) {}

void Recorder::start_session(const journal::Header& header) {
  session_.reset(
      new Session{Output(header, setup_.journal_directory(), disk_), KeyTable(header.ignore_keys)});
  session_->output.keeper()->start([self = weak_from_this()] {
    if (const auto recorder = self.lock()) recorder->tick();
  });
  const bool opened = session_->output.writer().open();
  // A helper process, such as a loader worker, needs the agent only to ship its journal from a
  // spool.
  const bool is_helper = header.attach || !header.parent_journal.empty();
  if (!is_helper || !setup_.spool.empty()) {
    session_->agent =
        std::make_shared<AgentLink>(header, setup_.journal_directory(), setup_.log_interval);
    session_->agent->connect();
  }
  if (!opened) report_unwritable(0);
}

Recorder::Session* Recorder::session(size_t values) {
  if (session_) [[likely]] {
    return session_.get();
  }
  if (!finished_) {
    start_session(header_for_child(setup_.header));
  } else if (!setup_.disabled && values > 0) {
    report("finished", fmt::format("run '{}' has finished and records no more", header().name));
  }
  return session_.get();
}

void Recorder::tick() {
  // A caller may hold the lock while it waits for this very thread.
  std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || !session_) return;
  session_->output.tick();
  const auto agent = session_->agent;
  const auto keeper = session_->output.keeper();
  const journal::Offset offset = session_->output.writer().offset();
  lock.unlock();
  resume_deferred_signal();
  keeper->prefault_ahead(offset);
  if (agent) serve(agent->poll());
}

[[gnu::hot]] void Recorder::log(std::span<const Metric> metrics, std::optional<int64_t> step) {
  const int64_t now = unix_ns();
  const Lock lock(*this);
  append_points(metrics, {step_for_log(step), now});
}

void Recorder::add_footprint_of_log(Footprint& footprint) {
  footprint.add_code(::clock_gettime, ::memcmp, journal::make_frame);
  footprint.add(this);
  footprint.add(&mutex_);
  footprint.add(&latest_step_);
  footprint.add(&detail::deferred_signal);
  const Lock lock(*this);
  if (!session_) return;
  footprint.add(&session_->output.writer(), sizeof(journal::Writer));
  footprint.add(session_->output.writer().next_byte(), 256);
  footprint.add(&session_->keys, sizeof(KeyTable));
  if (const KeyPlan* const plan = session_->keys.likely_plan()) {
    footprint.add(plan, sizeof *plan);
    footprint.add(plan->kept.data());
    footprint.add(plan->keys.data(), std::min<size_t>(plan->keys.size(), 16) * sizeof(std::string));
    for (const std::string& key : plan->keys | std::views::take(16)) footprint.add(key.data());
  }
}

Stamp Recorder::stamp(std::optional<int64_t> step) {
  const Lock lock(*this);
  return {step_for_log(step), unix_ns()};
}

void Recorder::log_at(std::span<const Metric> metrics, Stamp stamp) {
  const Lock lock(*this);
  append_points(metrics, stamp);
}

bool Recorder::has_logged(std::string_view key) {
  const Lock lock(*this);
  return session_ && session_->keys.has_key(key);
}

int64_t Recorder::step_for_log(std::optional<int64_t> step) {
  return logged_step_ = step ? *step : latest_step_ != kAbsent ? latest_step_ : stepless_calls_++;
}

[[gnu::hot]] void Recorder::append_points(std::span<const Metric> metrics, Stamp stamp) {
  if (!session_ && session(metrics.size()) == nullptr) return;
  size_t unwritten = 0;
  journal::Dropped refused;
  while (!metrics.empty()) {
    const auto part = metrics.first(std::min(metrics.size(), journal::kMaxNamesInList));
    metrics = metrics.subspan(part.size());
    KeyPlan& plan = session_->keys.plan_for(part);
    const auto value_of = [&, kept = plan.kept.data()](size_t i) { return part[kept[i]].value; };
    if (!plan.kept.empty() && !session_->output.writer().append_points(
                                  plan.names, {0, journal::kAboutWriter, stamp.step, stamp.unix_ns},
                                  plan.kept.size(), value_of)) {
      unwritten += plan.kept.size();
    }
    refused.invalid += plan.invalid;
    refused.over_limit += plan.over_limit;
  }
  if (refused.total() > 0) [[unlikely]] {
    report_refused_keys(refused);
  }
  if (unwritten > 0) [[unlikely]] {
    report_unwritable(unwritten);
  }
}

void Recorder::report_refused_keys(const journal::Dropped& refused) {
  session_->output.dropped().invalid += refused.invalid;
  session_->output.dropped().over_limit += refused.over_limit;
  if (refused.invalid > 0) {
    report("key", fmt::format("a key that is empty or longer than {} bytes is ignored",
                              journal::kMaxNameBytes));
  }
  if (refused.over_limit > 0) {
    report("keys", fmt::format("this rank has logged {} different keys, and further ones are "
                               "dropped. Is the step, or a time, part of a key?",
                               KeyTable::kMaxKeys));
  }
}

void Recorder::write_fields(DocumentKind kind, std::string_view object) {
  write_documents(kind, {}, [&] { return make_fields(object, header().ignore_keys); });
}

void Recorder::write_layout(std::string_view object) {
  write_documents(DocumentKind::kLayout, {}, [&] { return make_fields(object, {}); });
}

void Recorder::event(std::string_view name, std::string_view data, Author author,
                     std::optional<int64_t> step) {
  write_documents(DocumentKind::kEvent, step,
                  [&] { return make_event(name, data, header().rank.value_or(0), author); });
}

void Recorder::write_setting(std::string_view name, std::string_view text) {
  try {
    schema::Settings().set(name, text);
  } catch (const Error& error) {
    return reject(0, name, fmt::format("a setting is ignored: {}", error.what()));
  }
  // This does not go through `make_fields`, which would take "loss_key" for the name of a secret.
  write_documents(DocumentKind::kSettings, {}, [&] {
    return Documents{{to_text({{name, text.substr(0, journal::kMaxNameBytes)}})}};
  });
}

void Recorder::write_documents(DocumentKind kind, std::optional<int64_t> step,
                               const std::function<Documents()>& make) {
  if (setup_.disabled) return;
  Documents documents;
  try {
    documents = make();
  } catch (const std::exception& error) {
    reject(1, "document", error.what());
    return;
  }
  const Lock lock(*this);
  if (session(documents.texts.size()) == nullptr) return;
  const journal::DocumentHead head{kind, journal::kAboutWriter, step.value_or(latest_step_),
                                   unix_ns()};
  size_t unwritten = 0;
  for (std::string& text : documents.texts) {
    if (!session_->output.write_document(head, std::move(text))) ++unwritten;
  }
  session_->output.dropped().over_limit += documents.omitted;
  if (kind == DocumentKind::kEvent && session_->agent) session_->agent->ask_to_ship_soon();
  if (unwritten > 0 || session_->output.has_backlog()) report_unwritable(unwritten);
  if (documents.omitted > 0) report("size", "a table, event or value larger than 1 MiB was cut");
}

void Recorder::progress(const Progress& progress) {
  const Lock lock(*this);
  if (session(1) == nullptr) return;
  journal::Progress& now = session_->progress;
  now = {.unix_ns = unix_ns(),
         .epoch = progress.epoch.value_or(now.epoch),
         .batch = progress.batch.value_or(now.batch),
         .batch_in_epoch = progress.batch_in_epoch.value_or(now.batch_in_epoch),
         .batches_per_epoch = progress.batches_per_epoch.value_or(now.batches_per_epoch),
         .token = progress.token.value_or(now.token),
         .sample = progress.sample.value_or(now.sample)};
  if (!session_->output.writer().append(RecordType::kProgress, now)) report_unwritable(1);
}

void Recorder::reject(size_t count, std::string_view topic, std::string_view message) {
  const Lock lock(*this);
  if (session(count) == nullptr) return;
  session_->output.dropped().invalid += count;
  report(topic, std::string(message));
}

void Recorder::report_unwritable(size_t count) {
  session_->output.dropped().unwritable += count;
  if (!strict_ && warnings_.has_warned("disk")) return;
  report("disk", fmt::format("cannot record ({}); training goes on, what is dropped is counted, "
                             "and recording resumes when it can",
                             session_->output.keeper()->failure()));
}

void Recorder::report(std::string_view topic, const std::string& message) {
  if (strict_) throw Error(message);
  warnings_.warn(topic, message);
}

void Recorder::end(int exit_code) {
  const Lock lock(*this);
  if (session_) write_end(exit_code);
}

void Recorder::write_end(int exit_code) {
  // People interrupt a notebook's cell and carry on, so an old signal is not the cause. After a
  // SIGTERM a job may take long to save a checkpoint.
  const int64_t memory_ns = (signal_ == SIGTERM ? 900 : 60) * kNanosPerSecond;
  Outcome outcome = exit_code == 0 ? Outcome::kFinished : Outcome::kFailed;
  if ((signal_ != 0 && monotonic_ns() - signal_monotonic_ns_ < memory_ns) ||
      exit_code == 128 + SIGTERM || exit_code == 128 + SIGINT) {
    outcome = Outcome::kTerminated;
  }
  if (ended_as_ && (ended_as_ != Outcome::kFinished || outcome == Outcome::kFinished)) return;
  ended_as_ = outcome;
  write_last_pause();
  write_profile();
  session_->output.write_end(outcome, exit_code);
}

void Recorder::finish(int exit_code) {
  stop_keeping_output_in(*this);
  std::unique_ptr<Session> session;
  {
    const Lock lock(*this);
    if (std::exchange(finished_, true)) return;
    if (session_) write_end(exit_code);
    session = std::move(session_);
  }
  if (session) {
    session->output.writer().close();
    session->output.keeper()->close();
    if (session->agent) session->agent->say_goodbye();
  }
  stop_watching_process_for(*this);
}

bool Recorder::try_note_signal(int number, bool is_fatal) {
  signal_monotonic_ns_ = monotonic_ns();
  if (signal_ != SIGTERM) signal_ = number;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock && session_ && !ended_as_) {
    session_->output.write_signal(number);
    if (is_fatal && session_->agent) session_->agent->await_delivery_in_handler();
  }
  return lock.owns_lock();
}

void Recorder::after_fork(bool in_child) {
  if (in_child) {
    // The session's threads and mappings stayed with the parent, so it cannot be destroyed here.
    const Session* const parents = session_.release();
    if (parents != nullptr && parents->agent) parents->agent->abandon_in_child();
    ended_as_.reset();
    signal_ = 0;
  }
  mutex_.unlock();
}

}  // namespace stepwatch::recorder
