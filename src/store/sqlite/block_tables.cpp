#include "store/sqlite/block_tables.h"

#include <algorithm>
#include <cmath>

#include "journal/names.h"

namespace stepwatch::store {
namespace {

using journal::Column;

static_assert(journal::kMaxNamesInList == 256, "chunk ids leave this many places in a block");

#define BLOCK_COLUMNS                                                                           \
  "blocks.id, journal, kind, about, phase, rows, first_order, first_step, min_step, max_step, " \
  "rising"
constexpr int kBlockColumnCount = 11;

BlockInfo block_from(const Query& row) {
  return {.id = row.integer(0),
          .journal = row.integer(1),
          .kind = static_cast<BlockKind>(row.integer(2)),
          .about = static_cast<int32_t>(row.integer(3)),
          .phase = row.text(4),
          .rows = static_cast<size_t>(row.integer(5)),
          .first_order = row.integer(6),
          .first_step = row.integer(7),
          .min_step = row.integer(8),
          .max_step = row.integer(9),
          .rising = row.integer(10) != 0};
}

std::string pack(journal::Packer& packer, std::span<const Column> columns) {
  if (columns.empty()) return {};
  for (const Column& column : columns) packer.add_column(column);
  return packer.finish();
}

std::vector<Column> unpack(Query blob, size_t count, size_t rows) {
  try {
    if (!blob.step()) fail("a block is missing");
    journal::Unpacker unpacker(blob.bytes(0));
    std::vector<Column> columns(count);
    for (Column& column : columns) column = unpacker.take_column(rows);
    return columns;
  } catch (const SqliteError&) {
    throw;
  } catch (const Error& error) {
    throw SqliteError(SQLITE_CORRUPT, fmt::format("the index is damaged: {}", error.what()));
  }
}

void delete_block(Database& database, int64_t id) {
  database.execute("DELETE FROM chunks WHERE id >= ? AND id < ?", chunk_id(id, 0),
                   chunk_id(id + 1, 0));
  database.execute("DELETE FROM blocks WHERE id = ?", id);
}

// Joining only blocks of like size rewrites each row a logarithmic number of times.
bool absorb_previous(Database& database, int64_t journal, PendingBlock& block) {
  BlockInfo previous;
  {
    Query row = database.query("SELECT " BLOCK_COLUMNS
                               " FROM blocks WHERE journal = ? AND layout = ?"
                               " ORDER BY id DESC LIMIT 1",
                               journal, block.layout);
    if (!row.step()) return false;
    previous = block_from(row);
  }
  if (previous.rows > 2 * block.rows() || previous.rows + block.rows() > kBlockRows) return false;

  std::vector<Column> earlier = read_axes(database, previous, kAxisCount);
  if (block.kind != BlockKind::kPoints) {
    std::ranges::move(read_span_details(database, previous), std::back_inserter(earlier));
  }
  for (size_t i = 0; i < block.keys.size(); ++i) {
    earlier.push_back(read_chunk(database, chunk_id(previous.id, i), previous.rows));
  }
  for (size_t i = 0; i < earlier.size(); ++i) {
    block.columns[i].insert(block.columns[i].begin(), earlier[i].begin(), earlier[i].end());
  }
  delete_block(database, previous.id);
  return true;
}

int64_t series_for(Database& database, int64_t run, const std::string& key) {
  if (Query row = database.query("SELECT id FROM series WHERE run = ? AND key = ?", run, key);
      row.step()) {
    return row.integer(0);
  }
  database.execute("INSERT INTO series VALUES(NULL, ?, ?)", run, key);
  return database.last_id();
}

}  // namespace

void write_block(Database& database, journal::Packer& packer, int64_t run, int64_t journal,
                 PendingBlock& block) {
  while (block.rows() < kBlockRows && absorb_previous(database, journal, block)) {
  }
  const std::span<const Column> columns = block.columns;
  const std::vector<int64_t> steps(columns[kStepAxis].begin(), columns[kStepAxis].end());
  const auto [min_step, max_step] = std::ranges::minmax(steps);
  database.execute("INSERT INTO blocks VALUES(NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                   journal, block.layout, static_cast<int>(block.kind), block.about, block.phase,
                   block.rows(), columns[kOrderAxis][0], steps[0], min_step, max_step,
                   std::ranges::adjacent_find(steps, std::greater_equal{}) == steps.end(),
                   Blob{pack(packer, columns.first(kAxisCount))},
                   Blob{pack(packer, columns.first(block.first_chunk()).subspan(kAxisCount))});

  const int64_t id = database.last_id();
  for (size_t i = 0; i < block.keys.size(); ++i) {
    const auto chunk = columns.subspan(block.first_chunk() + i, 1);
    const auto [min, max] = range_of(block.kind, chunk[0]);
    const auto& key = block.keys[i];
    const int64_t series = key ? series_for(database, run, *key) : 0;
    database.execute("INSERT INTO chunks VALUES(?, ?, ?, ?, ?)", chunk_id(id, i), series, min, max,
                     Blob{pack(packer, chunk)});
  }
}

void delete_blocks_of(Database& database, int64_t journal) {
  std::vector<int64_t> ids;
  for (Query row = database.query("SELECT id FROM blocks WHERE journal = ?", journal);
       row.step();) {
    ids.push_back(row.integer(0));
  }
  for (const int64_t id : ids) delete_block(database, id);
}

std::vector<ChunkInfo> list_chunks(Database& database, int64_t series) {
  std::vector<ChunkInfo> chunks;
  Query row = database.query("SELECT " BLOCK_COLUMNS
                             ", chunks.id, min, max FROM chunks CROSS JOIN blocks"
                             " ON blocks.id = chunks.id / 256 WHERE series = ? ORDER BY chunks.id",
                             series);
  const auto number = [&](int column) { return row.is_null(column) ? NAN : row.real(column); };
  while (row.step()) {
    chunks.push_back({row.integer(kBlockColumnCount), block_from(row),
                      number(kBlockColumnCount + 1), number(kBlockColumnCount + 2)});
  }
  return chunks;
}

std::vector<BlockInfo> list_span_blocks(Database& database, int64_t journal) {
  std::vector<BlockInfo> blocks;
  Query row = database.query("SELECT " BLOCK_COLUMNS
                             " FROM blocks WHERE journal = ? AND kind != 0 ORDER BY first_order",
                             journal);
  while (row.step()) blocks.push_back(block_from(row));
  return blocks;
}

std::vector<Column> read_axes(Database& database, const BlockInfo& block, size_t count) {
  return unpack(database.query("SELECT axes FROM blocks WHERE id = ?", block.id), count,
                block.rows);
}

std::vector<Column> read_span_details(Database& database, const BlockInfo& block) {
  return unpack(database.query("SELECT detail FROM blocks WHERE id = ?", block.id),
                kSpanDetailCount, block.rows);
}

Column read_chunk(Database& database, int64_t chunk, size_t rows) {
  return std::move(
      unpack(database.query("SELECT words FROM chunks WHERE id = ?", chunk), 1, rows)[0]);
}

}  // namespace stepwatch::store
