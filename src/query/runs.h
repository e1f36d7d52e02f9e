#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/json.h"
#include "query/across_ranks.h"
#include "query/table.h"

namespace stepwatch::query {

// Everything that the command line and Python ask of a run directory. Each call first catches up
// with the journals that it needs. A run is given as `name` or `project/name`. Throws Error.
class Runs {
 public:
  explicit Runs(fs::path directory) : store_(std::move(directory)) {}

  const fs::path& directory() const { return store_.directory(); }

  Table sql(const std::string& query, const std::vector<Cell>& parameters = {},
            const std::function<bool()>& interrupted = {});

  Json overview(const std::string& run);
  Json diagnosis(const std::string& run, std::optional<double> gpu_hour_price = {});
  Table summaries(const std::string& run);
  Table across_ranks(const std::string& run, const std::string& key);
  Table points(const std::string& run, const std::string& key);
  // Without `keys`, all that the job logged; they are then filled in.
  History history(const std::string& run, std::optional<std::vector<std::string>>& keys);

  // Calls `reader` within one state of the index.
  void with_run(const std::string& run,
                const std::function<void(store::Store&, const RunView&)>& reader);

  // Deletes the journals, and what the index holds of them.
  void remove(const std::string& run_folder);

  // Journals that the calls so far had to skip, in whole or in part. Each is returned once.
  std::vector<std::string> take_warnings() { return std::exchange(warnings_, {}); }

 private:
  void warn(std::string warning);
  [[noreturn]] void fail_unknown_run(const std::string& run);

  store::Store store_;
  std::vector<std::string> warnings_;
};

// Throws an Error that suggests the nearest keys.
void require_key(store::Store& store, const RunView& run, const std::string& key);

}  // namespace stepwatch::query
