#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "journal/header.h"
#include "store/blocks.h"
#include "store/catch_up.h"
#include "store/journal_state.h"

namespace stepwatch::store {

struct RunEntry {
  int64_t id;
  std::string folder;
  std::string project;
  std::string name;
  // 0 while the run may grow. Otherwise it changes if the run does.
  int64_t settled_stamp = 0;
};

struct JournalEntry {
  int64_t id = 0;
  journal::Header header;
  JournalState state;
};

struct Field {
  std::string key;
  int64_t unix_ns;
  std::string json;
};

struct Event {
  int32_t about;
  int64_t step;
  int64_t unix_ns;
  std::string name;
  std::string data;
};

// The embedded index of a run directory. It knows journals and nothing of what they mean together.
// For one thread at a time.
class Store {
 public:
  // Stands in for catching up, where one thread does that for many readers.
  using AwaitIndex = std::function<std::vector<Unreadable>()>;

  explicit Store(fs::path directory, AwaitIndex await_index = {})
      : directory_(std::move(directory)), await_index_(std::move(await_index)) {}

  const fs::path& directory() const { return directory_; }

  // Catches up with the wanted runs, then calls `reader`, whose queries all see one state of the
  // index. An index that proves damaged is rebuilt and `reader` is called again.
  void read(const FolderFilter& wanted, const std::function<void()>& reader,
            const Interlude& interlude = {});

  // The rest is for use within `read`.

  const std::vector<Unreadable>& unreadable() const { return unreadable_; }

  // The first damage in each of a few journals, of any run.
  std::vector<std::string> damage();

  std::vector<RunEntry> runs();
  std::vector<JournalEntry> journals(int64_t run);
  std::vector<Field> fields(int64_t journal, journal::DocumentKind kind);
  std::vector<Event> events(int64_t journal, const std::optional<std::string>& name = {});

  // Of all the journal's points; journal::kAbsent if it has none.
  int64_t highest_step(int64_t journal);

  std::vector<std::string> keys(int64_t run);
  bool has_key(int64_t run, const std::string& key);
  std::vector<ChunkInfo> chunks(int64_t run, const std::string& key);
  std::vector<BlockInfo> span_blocks(int64_t journal) {
    return list_span_blocks(*database_, journal);
  }

  std::vector<journal::Column> axes(const BlockInfo& block, size_t count = kAxisCount) {
    return read_axes(*database_, block, count);
  }
  journal::Column words(const ChunkInfo& chunk) {
    return read_chunk(*database_, chunk.id, chunk.block.rows);
  }
  std::vector<journal::Column> span_details(const BlockInfo& block) {
    return read_span_details(*database_, block);
  }
  journal::Column span_wall_ns(const BlockInfo& block) {
    return read_chunk(*database_, chunk_id(block.id, 0), block.rows);
  }

 private:
  fs::path directory_;
  AwaitIndex await_index_;
  std::unique_ptr<Database> database_;
  std::vector<Unreadable> unreadable_;
};

}  // namespace stepwatch::store
