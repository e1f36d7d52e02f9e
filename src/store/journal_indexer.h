#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "journal/reader.h"
#include "store/blocks.h"
#include "store/journal_state.h"

namespace stepwatch::store {

// Turns one journal's records into rows of the index. It lives within one write transaction, which
// is what commits the journal's offset together with the rows.
class JournalIndexer {
 public:
  JournalIndexer(Database& database, journal::Packer& packer, int64_t run, int64_t journal);

  JournalState& state() { return state_; }
  const std::optional<journal::Header>& header() const { return header_; }

  journal::Visitor visitor();

  // Writes what is buffered. A closed journal is never read again.
  void save(bool closed);

 private:
  struct Names {
    std::vector<std::string> list;
    uint64_t hash = 0;
  };

  void add(const journal::Record& record);
  void add_header(std::string_view payload);
  void add_names(std::string_view payload);
  void add_points(std::string_view payload);
  void add_span_start(std::string_view payload);
  void add_span(std::string_view payload);
  void add_document(std::string_view payload);
  void add_damage(const journal::Damage& damage);

  const Names* names(uint32_t id);
  PendingBlock& block_for(BlockKind kind, int32_t about, const Names& names);
  int64_t series_for(const std::string& key);
  int64_t series_for_span(BlockKind kind, const std::string& phase);
  void add_axes(PendingBlock& block, int64_t step, int64_t unix_ns);
  void flush_blocks();

  Database& database_;
  journal::Packer& packer_;
  const int64_t run_;
  const int64_t journal_;
  JournalState state_;
  uint64_t records_at_start_ = 0;
  std::string saved_state_;
  std::optional<journal::Header> header_;
  std::unordered_map<uint32_t, Names> names_;
  std::map<int64_t, PendingBlock> blocks_;
  size_t buffered_words_ = 0;
};

}  // namespace stepwatch::store
