#pragma once

#include <stepwatch/stepwatch.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "recorder/agent_link.h"
#include "recorder/capture/transcript.h"
#include "recorder/documents.h"
#include "recorder/footprint.h"
#include "recorder/group_waits.h"
#include "recorder/key_table.h"
#include "recorder/light_lock.h"
#include "recorder/notice.h"
#include "recorder/open_spans.h"
#include "recorder/output.h"
#include "recorder/phase_totals.h"
#include "recorder/process_hooks.h"
#include "recorder/profile.h"
#include "recorder/run_setup.h"

namespace stepwatch::recorder {

// When a value was logged.
struct Stamp {
  int64_t step;
  int64_t unix_ns;
};

// A phase as an adapter reports it. The last three are as in schema::Wait.
struct AdapterPhase {
  std::string_view name;  // empty for no phase
  bool wait = false;
  std::string_view group{};
  std::string_view operation{};
  std::string_view members{};
};

// One rank's recording, which both the Python and the C++ API call. Thread-safe. What cannot be
// recorded is counted and warned of once; with Options::strict it also throws Error.
class Recorder : public std::enable_shared_from_this<Recorder> {
 public:
  // The run stays open until `finish`, or the end of the process.
  static std::shared_ptr<Recorder> open(const Options& options,
                                        std::shared_ptr<Disk> disk = real_disk());

  Recorder(RunSetup setup, bool strict, std::shared_ptr<Disk> disk);

  const journal::Header& header() const { return setup_.header; }
  const RunSetup& setup() const { return setup_; }
  const fs::path& directory() const { return setup_.directory; }
  bool disabled() const { return setup_.disabled; }

  void log(std::span<const Metric> metrics, std::optional<int64_t> step);

  // For values that are written later than they were logged.
  // The memory that the next `log` is likely to touch.
  void add_footprint_of_log(Footprint& footprint);
  Stamp stamp(std::optional<int64_t> step);
  void log_at(std::span<const Metric> metrics, Stamp stamp);
  bool has_logged(std::string_view key);

  SpanId begin_step(int64_t step, const StepOptions& options);
  SpanId begin_phase(std::string_view name, const PhaseOptions& options);
  void end_span(SpanId id, bool interrupted);

  // For an adapter that follows a framework. It learns that a step has begun only after the step's
  // data was loaded, so it starts the clock first. A step that is never confirmed leaves no trace.
  SpanId prepare_step(int64_t step);
  void confirm_step(SpanId id, int64_t step, const StepOptions& options);
  // Such an adapter has one phase at a time. Any thread may switch it.
  void switch_phase(const AdapterPhase& phase);
  // The forward and backward phases that begin from now on belong to this microbatch. -1 is none.
  void set_microbatch(int32_t microbatch, int32_t model_chunk);
  // What an adapter knows of a step only at its end. Work units that the program gave are kept.
  void describe_step(SpanId id, std::optional<double> work_units, bool waits_unseen);
  // The step of points that are logged without one, until a step begins.
  void set_latest_step(int64_t step);
  // The step of the latest `log`, if there was one since the last call.
  std::optional<int64_t> take_logged_step();

  // Config, metadata, facts or metric definitions, as a JSON object.
  void write_fields(journal::DocumentKind kind, std::string_view object);
  // Some fields of schema::Layout, as a JSON object.
  void write_layout(std::string_view object);
  void event(std::string_view name, std::string_view data, Author author,
             std::optional<int64_t> step = {});
  // Records one of schema/settings.h, for every reader of this run. A wrong value is warned of.
  void write_setting(std::string_view name, std::string_view text);
  void progress(const Progress& progress);

  // These three are for helper threads, and never throw. There is no position once the run ends.
  void write_line(const Line& line);
  std::optional<Position> position();
  void add_sample(StackSample sample);

  // Counts values that the Python API could not convert.
  void reject(size_t count, std::string_view topic, std::string_view message);

  // Records how the run ended but leaves its journal open, for `finish` to correct the outcome.
  void end(int exit_code);

  // Ends the run and seals its journal. A recent SIGTERM or SIGINT makes it terminated.
  void finish(int exit_code);

  // For a signal handler. Returns false if another call is in progress, which will pass the
  // signal to `resume_deferred_signal` as it returns.
  bool try_note_signal(int number, bool is_fatal);

  // For a signal handler too. Does nothing if another call is in progress.
  void try_report_crash(std::string_view stacks);

  void before_fork() { mutex_.lock(); }
  void after_fork(bool in_child);

 private:
  class Lock;

  // Everything that belongs to one process's journal.
  struct Session {
    Output output;
    KeyTable keys;
    std::shared_ptr<AgentLink> agent{};
    OpenSpans spans{};
    SpanId step = 0;
    SpanId between_steps = 0;
    PhaseTotals phases{};
    GroupWaits group_waits{};
    int32_t microbatch = -1;
    int32_t model_chunk = -1;
    bool paused = false;
    journal::Progress progress{};
    Profile profile{};
    bool is_dumping_stacks = false;
  };

  Session* session(size_t values);
  void start_session(const journal::Header& header);
  void tick();
  void serve(AgentLink::Request request);
  void record_stacks();
  [[noreturn]] void stop_for_hang();
  void write_profile();
  int64_t step_for_log(std::optional<int64_t> step);
  void append_points(std::span<const Metric> metrics, Stamp stamp);
  void report_refused_keys(const journal::Dropped& refused);
  const OpenSpan* open_step(int64_t step, const journal::Durations& now);
  SpanId announce_step(SpanId id, int64_t step, const StepOptions& options);
  journal::NameList* phase_names(std::string_view name);
  const OpenSpan* open_span(const OpenSpan& span);
  int64_t step_of_phase(std::string_view name, bool wait) const;
  void write_start(const OpenSpan& span);
  void write_wait_start(OpenSpan span, const AdapterPhase& wait);
  void write_phase_totals(const journal::Durations& now, uint8_t flags);
  void write_last_pause();
  bool write_span(const OpenSpan& span);
  void write_documents(journal::DocumentKind kind, std::optional<int64_t> step,
                       const std::function<Documents()>& make);
  void write_end(int exit_code);
  void report_unwritable(size_t count);
  void report(std::string_view topic, const std::string& message);

  const RunSetup setup_;
  const bool strict_;
  const std::shared_ptr<Disk> disk_;

  LightLock mutex_;
  std::unique_ptr<Session> session_;  // null once finished, and in a child until it records
  bool finished_;
  Warnings warnings_;
  int64_t latest_step_ = journal::kAbsent;
  int64_t step_stride_ = 1;  // from one step's number to the next
  int64_t logged_step_ = journal::kAbsent;
  int64_t stepless_calls_ = 0;
  std::optional<journal::Outcome> ended_as_;
  std::atomic<int> signal_{0};
  std::atomic<int64_t> signal_monotonic_ns_{0};
};

class Recorder::Lock {
 public:
  explicit Lock(Recorder& recorder) : mutex_(recorder.mutex_) { mutex_.lock(); }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() {
    mutex_.unlock();
    resume_deferred_signal();
  }

 private:
  LightLock& mutex_;
};

}  // namespace stepwatch::recorder
