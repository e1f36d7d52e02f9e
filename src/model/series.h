// One key's points, rank by rank, with attempts and repeats resolved.
#pragma once

#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "model/run_view.h"
#include "schema/keys.h"

namespace stepwatch::model {

// Null for a point that has no step.
inline Cell step_cell(int64_t step) { return step == journal::kAbsent ? Cell() : step; }

// Whose series it is. Ranks come before hosts.
struct Owner {
  bool is_host = false;
  int rank = 0;
  std::string host{};

  auto operator<=>(const Owner&) const = default;
};

// Ascending by step, or by time for `system/` keys.
struct Series {
  std::optional<int> rank;  // none for a host's series
  std::string host{};       // of a host's series
  std::vector<int64_t> steps;
  std::vector<int64_t> unix_ns;
  std::vector<double> values;
  std::vector<const Process*> sources;

  size_t size() const { return steps.size(); }
  Owner owner() const { return {!rank, rank.value_or(0), host}; }
};

struct SeriesFilter {
  bool with_superseded = false;  // also keeps every point that was logged again at its step
  std::optional<int64_t> rank{};
  int64_t min_step = INT64_MIN;
  int64_t max_step = INT64_MAX;
  bool with_times = true;  // if not, `unix_ns` and `sources` may be left empty
  // Only for `system/` keys.
  int64_t min_unix_ns = INT64_MIN;
  int64_t max_unix_ns = INT64_MAX;
  std::set<int> some_ranks{};     // if any are given, only they and the hosts
  std::set<std::string> hosts{};  // if any are given, only these hosts' own series
};

struct Summary {
  uint64_t count = 0;
  double last = 0;   // of the lowest owner
  double min = NAN;  // NaN if no value is a number
  double max = NAN;
  Owner lowest_owner{};

  // Adds the summary of points that come after these.
  void extend(const Summary& later);
};

// What decides between points at one step.
struct Precedence {
  uint64_t order;
  bool is_span;
};

// Holds one rank's points at a time. The store and the run must outlive it.
class SeriesReader {
 public:
  SeriesReader(store::Store& store, const RunView& run, const std::string& key,
               SeriesFilter filter = {});

  // Ascending by rank, then the hosts. Never an empty series.
  std::optional<Series> next();

  // The chunks that `next` would read, in its order. Valid until `next` is called.
  store::Selection selection() const;

  // Those who have any of the wanted chunks, until `next` has returned their series.
  std::vector<Owner> owners() const;

  // Summarizes all that `next` has not returned. It uses each chunk's stored min and max, and
  // decodes only chunks that are partly superseded or may hold repeats.
  Summary summarize();

 private:
  struct Piece {
    store::ChunkInfo chunk;
    const Process* source;
  };
  int64_t last_current_step(const Piece& piece) const;
  bool is_wanted(const Piece& piece) const;
  bool is_wanted_whole(const Piece& piece) const;
  void expect(const std::function<bool(const Piece&, bool in_order)>& will_be_read);
  bool is_in_order(const std::vector<Piece>& pieces) const;
  std::vector<Piece> count_without_decoding(std::vector<Piece> pieces, bool is_lowest,
                                            Summary& summary) const;
  void append_in_order(const Piece& piece, Series& series);
  void append_unsorted(const Piece& piece, Series& series, std::vector<Precedence>* precedence);
  Series read(const Owner& owner, const std::vector<Piece>& pieces);

  store::Store& store_;
  const int64_t run_;
  const std::string key_;
  const bool by_time_;
  const SeriesFilter filter_;
  std::map<Owner, std::vector<Piece>> pieces_;
  std::vector<int64_t> last_current_steps_;  // by attempt
  bool has_begun_ = false;
};

// For each attempt, the highest step that no later one has superseded. `first_steps` has each
// attempt's first step, if it has one.
std::vector<int64_t> last_current_steps(const std::vector<std::optional<int64_t>>& first_steps);

// The same for a run, as its timed steps say.
std::vector<int64_t> last_current_steps(const RunView& run);

// Whether the key was copied from another tracker. Its steps may then count epochs or tokens.
bool is_mirrored(store::Store& store, const RunView& run, const std::string& key);

// And for one key. An attempt that timed no step begins with its first point of that key, and so
// does every attempt if the key is mirrored.
std::vector<int64_t> last_current_steps(store::Store& store, const RunView& run,
                                        const std::string& key);

}  // namespace stepwatch::model
