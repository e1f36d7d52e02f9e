// Points that ClickHouse works on where they lie. Which chunks count, whose they are and where an
// attempt cuts them off is decided here as for SQLite, and sent along with the query.
#pragma once

#include "query/series.h"
#include "store/clickhouse/host.h"

namespace stepwatch::query {

class EnginePoints {
 public:
  // `name` tells it from others in one statement.
  explicit EnginePoints(std::string name) : name_(std::move(name)) {}

  // The pieces are numbered on from those added before.
  void add(const RunView& run, const std::string& key, const std::vector<SelectedPiece>& pieces);
  size_t size() const { return pieces_; }

  // "FROM ... WHERE ...", with the columns piece, owner, step, unix_ns and number.
  std::string source(const store::clickhouse::Cluster& cluster, int64_t min_step) const;

  store::clickhouse::Attachment attachment() const;

  // Throws LostRows if the shards hold fewer rows of a run than its pieces have.
  void verify(store::clickhouse::Cluster& cluster) const;

 private:
  std::string scan(const store::clickhouse::Cluster& cluster, int64_t min_step, bool repeats) const;

  std::string name_;
  store::clickhouse::RowWriter rows_;
  std::map<int64_t, int64_t> rows_by_run_;
  size_t pieces_ = 0;
  size_t owners_ = 0;
  size_t pieces_with_repeats_ = 0;
};

// How to aggregate one key's points. The first three are expressions over `step` and `unix_ns`.
struct Grouping {
  std::string place;
  std::string group = "0";
  std::string condition = "1";
  bool infinities_are_numbers = false;
  std::string contributors = "0";  // an aggregate
};

// Of ties, the first piece is named.
struct Aggregate {
  int64_t group;
  int64_t first_place;
  int64_t last_place;
  int64_t last_step;
  int64_t last_unix_ns;
  int64_t contributors;
  int64_t numbers;
  double sum;
  double min;
  size_t min_piece;
  double max;
  size_t max_piece;
  int64_t others;  // values that are no numbers
  size_t first_other_piece;
};

// Ascending by group.
std::vector<Aggregate> aggregate(store::clickhouse::Cluster& cluster, const RunView& run,
                                 const std::string& key, const std::vector<SelectedPiece>& pieces,
                                 const Grouping& grouping);

// An Int64 in ClickHouse's SQL, also the lowest.
std::string integer_literal(int64_t value);

}  // namespace stepwatch::query
