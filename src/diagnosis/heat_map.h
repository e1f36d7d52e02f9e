// Each rank's time beyond the median of its peers, for the dashboard's heat map.
#pragma once

#include "diagnosis/timings_loader.h"

namespace stepwatch::diagnosis {

struct HeatMapRequest {
  StepRange steps;
  std::optional<std::string> phase;  // a label; by default all own work
  size_t columns = 200;
};

struct HeatMap {
  struct Rank {
    int rank;
    std::string host;
    std::string stage;
    Json coordinates = Json::object();
    // Where it ran in earlier attempts, in order: the last step there, and the host.
    std::vector<std::pair<int64_t, std::string>> earlier_hosts{};
  };

  struct Phase {
    std::string name;
    bool is_wait;
  };

  std::vector<Rank> ranks;
  std::vector<std::pair<int64_t, int64_t>> columns{};  // the first and the last step of each
  std::vector<Phase> phases;
  // By rank and column, in percent of the peers' own work. None where the rank timed no step.
  std::vector<std::vector<std::optional<int64_t>>> percent{};
};

HeatMap heat_map_of(store::Store& store, const model::RunView& run, const HeatMapRequest& request);

// These steps, after the run's first few as `reference_steps`. A rank without peers is held against
// those, however far the view is zoomed in.
analysis::Timings load_timings_with_baseline(store::Store& store, const model::RunView& run,
                                             const StepRange& steps);

// The phase's name, or a description for time that is in no named phase.
std::string label_of(const analysis::Phase& phase);

}  // namespace stepwatch::diagnosis
