// The tables that a job has logged. Each name has a version for every time that it was logged.
#pragma once

#include "base/json.h"
#include "model/run_view.h"

namespace stepwatch::model {

struct TableVersion {
  // Such as "step 10, rank 0". Later ones that share both add " (2)" and so on, so a label keeps
  // its meaning while the run grows.
  std::string label;
  std::optional<int64_t> step;
  int rank = 0;
  int attempt = 1;
  double time = 0;
  bool is_superseded = false;  // a later attempt has resumed from before its step
};

struct LoggedTable {
  std::vector<TableVersion> versions;  // the latest, oldest first
  size_t versions_left_out = 0;
  std::optional<TableVersion> version;  // none if the one asked for does not exist
  Json data;
};

// In order.
std::vector<std::string> table_names(store::Store& store, const RunView& run);

// `label` may also be just "step 10". By default it is the latest version that is not superseded.
LoggedTable logged_table(store::Store& store, const RunView& run, const std::string& name,
                         const std::optional<std::string>& label);

}  // namespace stepwatch::model
