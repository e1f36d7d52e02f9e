#pragma once

#include <unordered_map>

#include "store/clickhouse/cluster.h"

namespace stepwatch::store::clickhouse {

// Brings blocks' rows from the shards, many blocks in a query, and keeps only the latest.
class BlockFetcher {
 public:
  struct Place {
    int64_t run;
    int64_t series;
    size_t shard;
    bool is_span;
    size_t rows;
    int64_t last_order;
  };

  explicit BlockFetcher(Cluster& cluster) : cluster_(cluster) {}

  void note(int64_t block, const Place& place);
  void expect(std::vector<int64_t> blocks);

  // Columns [first, first + count), in the order of blocks.h. The block must have been noted.
  std::vector<journal::Column> columns(const BlockInfo& block, size_t first, size_t count);

 private:
  struct Known {
    Place place;
    std::shared_ptr<const std::vector<int64_t>> queue{};
    size_t place_in_queue = 0;
  };
  using Fetched = std::unordered_map<int64_t, std::vector<journal::Column>>;

  void fetch_from(int64_t block);
  void fetch(Host& host, const std::vector<int64_t>& blocks, Fetched& into) const;

  Cluster& cluster_;
  std::unordered_map<int64_t, Known> known_;
  Fetched fetched_;
  size_t fetched_words_ = 0;
};

}  // namespace stepwatch::store::clickhouse
