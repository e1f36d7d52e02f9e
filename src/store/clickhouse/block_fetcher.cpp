#include "store/clickhouse/block_fetcher.h"

#include <algorithm>
#include <set>

#include "store/clickhouse/schema.h"

namespace stepwatch::store::clickhouse {
namespace {

constexpr size_t kWordsInAFetch = 4 << 20;
constexpr size_t kBlocksInAFetch = 4096;

std::span<const std::string_view> columns_of(bool is_span) {
  return is_span ? std::span<const std::string_view>(kSpanColumns) : kPointColumns;
}

uint64_t word_of(const char* row, size_t column) {
  return load<uint64_t>(row + column * sizeof(uint64_t));
}

}  // namespace

void BlockFetcher::note(int64_t block, const Place& place) {
  const auto [entry, added] = known_.try_emplace(block, Known{place});
  if (place.rows <= entry->second.place.rows) return;
  entry->second.place = place;
  fetched_.erase(block);
}

void BlockFetcher::expect(std::vector<int64_t> blocks) {
  const auto queue = std::make_shared<const std::vector<int64_t>>(std::move(blocks));
  for (size_t i = 0; i < queue->size(); ++i) {
    Known& known = known_.at((*queue)[i]);
    known.queue = queue;
    known.place_in_queue = i;
  }
}

std::vector<journal::Column> BlockFetcher::columns(const BlockInfo& block, size_t first,
                                                   size_t count) {
  if (!fetched_.contains(block.id)) fetch_from(block.id);
  std::vector<journal::Column> wanted;
  for (const journal::Column& column : std::span(fetched_.at(block.id)).subspan(first, count))
    wanted.emplace_back(column.begin(), column.begin() + block.rows);
  return wanted;
}

void BlockFetcher::fetch_from(int64_t block) {
  if (fetched_words_ > kWordsInAFetch) {
    fetched_.clear();
    fetched_words_ = 0;
  }
  const Known& first = known_.at(block);
  const auto queue = first.queue ? std::span(*first.queue).subspan(first.place_in_queue)
                                 : std::span<const int64_t>(&block, 1);
  std::vector<std::vector<int64_t>> by_shard(cluster_.shards().size());
  size_t words = 0;
  for (const int64_t id : queue.first(std::min(queue.size(), kBlocksInAFetch))) {
    const Place& place = known_.at(id).place;
    if (words > kWordsInAFetch) break;
    if (place.is_span != first.place.is_span || fetched_.contains(id)) continue;
    by_shard.at(place.shard).push_back(id);
    words += place.rows * columns_of(place.is_span).size();
  }
  std::vector<Fetched> parts(by_shard.size());
  cluster_.on_each_shard([&](Host& host, size_t shard) {
    if (!by_shard[shard].empty()) fetch(host, by_shard[shard], parts[shard]);
  });
  for (Fetched& part : parts) fetched_.merge(part);
  fetched_words_ += words;
}

// Repeats are dropped here, which is quicker than FINAL.
void BlockFetcher::fetch(Host& host, const std::vector<int64_t>& blocks, Fetched& into) const {
  std::set<int64_t> runs;
  std::set<int64_t> series;
  for (const int64_t id : blocks) {
    runs.insert(known_.at(id).place.run);
    series.insert(known_.at(id).place.series);
  }
  const bool is_span = known_.at(blocks.front()).place.is_span;
  const auto names = columns_of(is_span);
  RowReader reply = host.select(fmt::format(
      "SELECT chunk, {} FROM {} WHERE run_id IN ({}) AND series IN ({}) AND chunk IN ({})",
      fmt::join(names, ", "), cluster_.table(is_span ? "spans" : "points"), fmt::join(runs, ","),
      fmt::join(series, ","), fmt::join(blocks, ",")));
  std::unordered_map<int64_t, std::vector<const char*>> rows_by_block;
  std::pair<int64_t, std::vector<const char*>*> latest{};
  while (reply.more()) {
    const int64_t id = reply.integer();
    if (latest.second == nullptr || latest.first != id) latest = {id, &rows_by_block[id]};
    latest.second->push_back(reply.advance(names.size() * sizeof(uint64_t)));
  }
  const auto order_of = [](const char* row) { return word_of(row, kOrderAxis); };
  for (const int64_t id : blocks) {
    const Place& place = known_.at(id).place;
    std::vector<const char*>& rows = rows_by_block[id];
    if (!std::ranges::is_sorted(rows, {}, order_of)) std::ranges::sort(rows, {}, order_of);
    rows.erase(std::ranges::unique(rows, {}, order_of).begin(), rows.end());
    if (rows.size() < place.rows ||
        std::cmp_not_equal(order_of(rows[place.rows - 1]), place.last_order))
      throw LostRows({place.run});
    auto& columns = into[id] = std::vector(names.size(), journal::Column(place.rows));
    for (size_t row = 0; row < place.rows; ++row) {
      for (size_t i = 0; i < columns.size(); ++i) columns[i][row] = word_of(rows[row], i);
    }
  }
}

}  // namespace stepwatch::store::clickhouse
