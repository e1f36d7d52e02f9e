// Answers that describe a run as a whole. Times are Unix seconds.
#pragma once

#include <map>

#include "diagnosis/report.h"
#include "model/events.h"
#include "model/gpu_extremes.h"

namespace stepwatch::api {

struct AttemptOverview {
  int attempt = 1;
  schema::Status status = schema::Status::kRunning;
  double started_at = 0;
  std::optional<double> ended_at;
  int world_size = 1;
  std::optional<int64_t> first_step;
  std::optional<int64_t> last_step;
  std::optional<int> cause_rank;  // the rank whose end the others followed
  std::optional<std::string> exception;
};

// What `show` prints, and the dashboard's page of a run.
struct Overview {
  std::string project;
  std::string name;
  schema::Status status = schema::Status::kRunning;
  double started_at = 0;
  std::optional<double> ended_at;
  int world_size = 1;
  size_t attempts = 1;
  uint64_t dropped = 0;
  std::vector<std::string> tags;
  std::optional<std::string> group;
  std::optional<std::string> note;
  std::optional<int64_t> step;
  std::optional<double> fraction_done;
  // These three hold whatever the job recorded, so they have no fixed form.
  Json config;
  Json facts;
  Json metadata;
  std::vector<AttemptOverview> lifecycle;
  std::vector<model::Event> events;  // the latest few
  // As in diagnosis::Report.
  std::string verdict;
  double slowdown = 1;
  bool compared_ranks = false;
  std::vector<diagnosis::Finding> findings;
  std::optional<size_t> hidden_findings;
  diagnosis::Goodput goodput;
  std::vector<std::string> notes;
  // The last value of each key. It takes long where there are many, so it is given on request.
  std::optional<std::map<std::string, double>> summary;
  std::vector<model::Extremes> gpu_extremes;  // given with the summary
};

// Cheap enough to poll. It tells a client when to ask its other questions again.
struct Pulse {
  std::string version;  // changes whenever another answer about the run may have
  schema::Status status = schema::Status::kRunning;
  std::optional<int64_t> step;
  std::optional<double> silent_seconds;  // since anything came from a run that has not ended
  std::string source;                    // as in journal::Header, unless the run has gone on since
  std::optional<int64_t> last_completed_step;  // of rank 0
  // When the attempt that completed that step began, if it has since finished.
  std::optional<double> finished_attempt_began;
};

struct Keys {
  std::vector<std::string> keys;
  Json definitions;                         // what `define_metric` said, by key
  std::optional<std::string> headline_key;  // the loss that is judged, or the next best to show
};

Overview overview_of(store::Store& store, const model::RunView& run, bool with_summary);
Pulse pulse_of(store::Store& store, const model::RunView& run);
Keys keys_of(store::Store& store, const model::RunView& run);

}  // namespace stepwatch::api
