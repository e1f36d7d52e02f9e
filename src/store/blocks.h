// Series in the index. A block is up to kBlockRows records that cite the same names; they share
// one set of step and time columns, and each name's values are a chunk.
#pragma once

#include <bit>
#include <string>
#include <vector>

#include "base/clock.h"
#include "journal/columns.h"
#include "journal/format.h"
#include "store/sqlite.h"

namespace stepwatch::store {

inline constexpr size_t kBlockRows = 4096;

enum class BlockKind { kPoints, kPhase, kStep, kBetweenSteps };

// A block's columns, in order: the axes, then a span's details, then the chunks.
enum Axis : size_t { kStepAxis, kTimeAxis, kOrderAxis, kAxisCount };
enum SpanDetail : size_t {
  kFlags,
  kDepth,
  kNestedWallNs,
  kOwnCpuNs,
  kOwnRunQueueNs,
  kDeviceNs,
  kMicrobatch,
  kModelChunk,
  kWorkUnits,
  kSpanDetailCount
};

struct BlockInfo {
  int64_t id = 0;
  int64_t journal = 0;
  BlockKind kind = BlockKind::kPoints;
  int32_t about = journal::kAboutWriter;
  std::string phase;
  size_t rows = 0;
  int64_t first_order = 0;  // of the first row, among its journal's records
  int64_t first_step = 0;
  int64_t min_step = 0;
  int64_t max_step = 0;
  bool rising = false;  // each step is higher than the one before

  bool is_consecutive() const {
    return rising && static_cast<uint64_t>(max_step) - static_cast<uint64_t>(min_step) + 1 == rows;
  }
};

struct ChunkInfo {
  int64_t id = 0;
  BlockInfo block;
  double min = 0;  // both NaN if no value is a number
  double max = 0;
};

// Points are stored as a double's bits, spans as nanoseconds, which compress better.
inline double value_of(BlockKind kind, uint64_t word) {
  return kind == BlockKind::kPoints ? std::bit_cast<double>(word)
                                    : to_seconds(static_cast<int64_t>(word));
}

// Rows on their way into the index.
struct PendingBlock {
  int64_t journal = 0;
  int64_t layout = 0;  // equal for blocks that can be joined
  BlockKind kind = BlockKind::kPoints;
  int32_t about = journal::kAboutWriter;
  std::string phase;
  std::vector<int64_t> series;  // for each chunk; 0 if it belongs to no series
  std::vector<journal::Column> columns;

  size_t rows() const { return columns[0].size(); }
  size_t first_chunk() const { return columns.size() - series.size(); }
};

// Stores and empties `block`. Short earlier blocks are joined with it, so that following a live
// run leaves as few blocks as reading it at the end would.
void write_block(Database& database, journal::Packer& packer, PendingBlock& block);

void delete_blocks_of(Database& database, int64_t journal);

std::vector<ChunkInfo> list_chunks(Database& database, int64_t series);
std::vector<BlockInfo> list_span_blocks(Database& database, int64_t journal);

// The first `count` axes.
std::vector<journal::Column> read_axes(Database& database, const BlockInfo& block, size_t count);
std::vector<journal::Column> read_span_details(Database& database, const BlockInfo& block);
journal::Column read_chunk(Database& database, int64_t chunk, size_t rows);

inline int64_t chunk_id(int64_t block, size_t position) {
  return block * 256 + static_cast<int64_t>(position);
}

}  // namespace stepwatch::store
