#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "journal/reader.h"
#include "store/store.h"

namespace stepwatch::store {

// Where a store takes one journal's rows. It must make the state visible with the rows before it or
// after them, never sooner. An `order` is a record's place in the journal.
class JournalSink {
 public:
  struct Saved {
    std::string state = "{}";
    std::string header{};  // empty until one has been read
  };

  virtual ~JournalSink() = default;

  virtual Saved load() = 0;
  virtual void put_header(std::string_view payload, const journal::Header& header) = 0;
  // The first payload of an id counts.
  virtual void put_names(uint32_t id, std::string_view payload) = 0;
  virtual std::optional<std::string> names(uint32_t id) = 0;
  // The block has rows. The sink may take or change its columns' contents.
  virtual void put_block(PendingBlock& block) = 0;
  virtual void put_field(uint64_t order, journal::DocumentKind kind, const Field& field) = 0;
  virtual void put_event(uint64_t order, const Event& event) = 0;
  virtual void put_state(const JournalState& state, const std::string& encoded, bool closed) = 0;
};

// Turns one journal's records into rows of the index.
class JournalIndexer {
 public:
  explicit JournalIndexer(JournalSink& sink);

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
  std::optional<std::string> key_of_span(BlockKind kind, const std::string& phase) const;
  void add_axes(PendingBlock& block, int64_t step, int64_t unix_ns);
  void flush(PendingBlock& block);
  void flush_blocks();

  JournalSink& sink_;
  JournalState state_;
  uint64_t records_at_start_ = 0;
  std::string saved_state_;
  std::optional<journal::Header> header_;
  std::unordered_map<uint32_t, Names> names_;
  std::map<int64_t, PendingBlock> blocks_;
  size_t buffered_words_ = 0;
};

}  // namespace stepwatch::store
