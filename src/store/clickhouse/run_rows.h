// The `runs` table, and the removal of what is known of a run.
#pragma once

#include "store/clickhouse/cluster.h"

namespace stepwatch::store::clickhouse {

// A run folder has a new life, and so a new id, each time that its index is given up. Nothing waits
// for the old rows to go.
struct RunRow {
  enum class Fate { kAlive, kRetired, kPurged };

  std::string folder;
  int64_t life = 0;
  int64_t generation = 0;
  bool has_name = false;
  std::string project{};
  std::string name{};
  int64_t stamp = 0;
  int64_t journals = 0;
  Fate fate = Fate::kAlive;

  int64_t id() const;
  bool operator==(const RunRow&) const = default;
};

// Each folder's latest life, and earlier ones that are not purged yet; ascending by life. Without
// `folders`, of all.
std::vector<RunRow> read_run_rows(Cluster& cluster, const std::vector<std::string>& folders = {});

void write_run_rows(Cluster& cluster, const std::vector<RunRow>& rows);

// Hides these lives at once, and has ClickHouse delete their rows in the background.
void retire(Cluster& cluster, std::vector<RunRow> rows);

}  // namespace stepwatch::store::clickhouse
