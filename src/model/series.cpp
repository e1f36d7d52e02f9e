#include "model/series.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

namespace stepwatch::model {
namespace {

using journal::kAbsent;

void append_point(Series& series, int64_t step, int64_t unix_ns, double value,
                  const Process* source) {
  series.steps.push_back(step);
  series.unix_ns.push_back(unix_ns);
  series.values.push_back(value);
  series.sources.push_back(source);
}

std::vector<std::optional<int64_t>> first_timed_steps(const RunView& run) {
  std::vector<std::optional<int64_t>> first_steps;
  for (const Attempt& attempt : run.attempts) first_steps.push_back(attempt.first_step);
  return first_steps;
}

std::unordered_map<int64_t, const Process*> processes_by_journal(const RunView& run) {
  std::unordered_map<int64_t, const Process*> by_journal;
  for (const Process& process : run.processes) by_journal[process.id] = &process;
  return by_journal;
}

store::Range range_of(const SeriesFilter& filter) {
  if (filter.min_unix_ns != INT64_MIN || filter.max_unix_ns != INT64_MAX)
    return {filter.min_unix_ns, filter.max_unix_ns, /*of_time=*/true};
  return {filter.min_step, filter.max_step};
}

// Of several points at one step the latest is shown. For a phase that ran several times in a step,
// their sum is shown instead.
Series sort_points(const Series& points, const std::vector<Precedence>& precedence, bool by_time,
                   bool keep_repeats) {
  std::vector<size_t> order(points.size());
  std::iota(order.begin(), order.end(), 0);
  const std::vector<int64_t>& axis = by_time ? points.unix_ns : points.steps;
  const auto place_of = [&](size_t i) {
    return std::tuple(axis[i], points.sources[i], precedence[i].order);
  };
  if (!std::ranges::is_sorted(order, {}, place_of)) std::ranges::stable_sort(order, {}, place_of);

  Series sorted{.rank = points.rank, .host = points.host};
  for (const size_t i : order) {
    const bool repeats = !keep_repeats && sorted.size() > 0 && points.steps[i] != kAbsent &&
                         sorted.steps.back() == points.steps[i];
    if (!repeats) {
      append_point(sorted, points.steps[i], points.unix_ns[i], points.values[i], points.sources[i]);
    } else if (precedence[i].is_span && sorted.sources.back() == points.sources[i]) {
      sorted.values.back() += points.values[i];
    } else {
      sorted.unix_ns.back() = points.unix_ns[i];
      sorted.values.back() = points.values[i];
      sorted.sources.back() = points.sources[i];
    }
  }
  return sorted;
}

}  // namespace

std::vector<int64_t> last_current_steps(const std::vector<std::optional<int64_t>>& first_steps) {
  std::vector<int64_t> last(first_steps.size(), INT64_MAX);
  for (size_t later = first_steps.size() - 1; later > 0; --later) {
    const auto& first = first_steps[later];
    last[later - 1] = first && *first != kAbsent ? std::min(last[later], *first - 1) : last[later];
  }
  return last;
}

std::vector<int64_t> last_current_steps(const RunView& run) {
  return last_current_steps(first_timed_steps(run));
}

bool is_mirrored(store::Store& store, const RunView& run, const std::string& key) {
  if (!schema::is_job_key(key)) return false;
  const std::vector<store::Beginning> writers = store.beginnings(run.id, key);
  return !writers.empty() &&
         std::ranges::count(store.fields(writers[0].journal, journal::DocumentKind::kMirroredKeys),
                            key, &store::Field::key) > 0;
}

std::vector<int64_t> last_current_steps(store::Store& store, const RunView& run,
                                        const std::string& key) {
  auto timed_steps = first_timed_steps(run);
  if (run.attempts.size() > 1 && is_mirrored(store, run, key))
    std::ranges::fill(timed_steps, std::nullopt);
  auto first_steps = timed_steps;
  if (std::ranges::count(first_steps | std::views::drop(1), std::optional<int64_t>()) == 0)
    return last_current_steps(first_steps);
  const auto by_journal = processes_by_journal(run);
  for (const auto [journal, step] : store.beginnings(run.id, key)) {
    const auto found = by_journal.find(journal);
    if (found == by_journal.end() || step == kAbsent) continue;
    const Process& source = *found->second;
    if (source.role != Process::Role::kRank || timed_steps[source.attempt - 1]) continue;
    auto& first = first_steps[source.attempt - 1];
    first = std::min(first.value_or(step), step);
  }
  return last_current_steps(first_steps);
}

void Summary::extend(const Summary& later) {
  if (later.count == 0) return;
  if (count == 0 || later.lowest_owner <= lowest_owner) {
    last = later.last;
    lowest_owner = later.lowest_owner;
  }
  count += later.count;
  min = std::fmin(min, later.min);
  max = std::fmax(max, later.max);
}

SeriesReader::SeriesReader(store::Store& store, const RunView& run, const std::string& key,
                           SeriesFilter filter)
    : store_(store),
      run_(run.id),
      key_(key),
      by_time_(schema::is_hardware_key(key)),
      filter_(std::move(filter)) {
  const auto by_journal = processes_by_journal(run);
  for (store::ChunkInfo& chunk : store.chunks(run.id, key, range_of(filter_))) {
    const auto source = by_journal.find(chunk.block.journal);
    if (source == by_journal.end()) continue;
    const Process& process = *source->second;
    const int32_t about = chunk.block.about;
    const Owner owner =
        about == journal::kAboutHost
            ? Owner{true, 0, process.header.machine.host}
            : Owner{false, about == journal::kAboutWriter ? process.rank : about, ""};
    if (filter_.rank && (owner.is_host || owner.rank != *filter_.rank)) continue;
    if (!filter_.hosts.empty() && !(owner.is_host && filter_.hosts.contains(owner.host))) continue;
    if (!filter_.some_ranks.empty() && !owner.is_host && !filter_.some_ranks.contains(owner.rank))
      continue;
    pieces_[owner].push_back({std::move(chunk), &process});
  }
  for (auto& [owner, pieces] : pieces_) {
    std::ranges::stable_sort(pieces, {}, [](const Piece& piece) {
      return std::pair(piece.source, piece.chunk.block.first_order);
    });
  }
  if (!by_time_ && !filter_.with_superseded)
    last_current_steps_ = last_current_steps(store, run, key);
}

int64_t SeriesReader::last_current_step(const Piece& piece) const {
  if (by_time_ || filter_.with_superseded) return filter_.max_step;
  return std::min(filter_.max_step, last_current_steps_[piece.source->attempt - 1]);
}

bool SeriesReader::is_wanted(const Piece& piece) const {
  const store::BlockInfo& block = piece.chunk.block;
  return block.min_step <= last_current_step(piece) && block.max_step >= filter_.min_step;
}

bool SeriesReader::is_wanted_whole(const Piece& piece) const {
  const store::BlockInfo& block = piece.chunk.block;
  return block.max_step <= last_current_step(piece) && block.min_step >= filter_.min_step &&
         block.min_unix_ns >= filter_.min_unix_ns && block.max_unix_ns <= filter_.max_unix_ns;
}

void SeriesReader::expect(const std::function<bool(const Piece&, bool)>& will_be_read) {
  std::vector<int64_t> blocks;
  for (const auto& [owner, pieces] : pieces_) {
    const bool in_order = is_in_order(pieces);
    for (const Piece& piece : pieces) {
      if (is_wanted(piece) && will_be_read(piece, in_order)) blocks.push_back(piece.chunk.block.id);
    }
  }
  store_.expect(std::move(blocks));
}

store::Selection SeriesReader::selection() const {
  std::vector<store::SelectedChunk> selected;
  for (const auto& [owner, pieces] : pieces_) {
    const size_t number = selected.empty() ? 0 : selected.back().owner + 1;
    const bool has_repeats = !by_time_ && !filter_.with_superseded && !is_in_order(pieces);
    for (const Piece& piece : pieces) {
      if (!is_wanted(piece)) continue;
      selected.push_back({&piece.chunk, number,
                          owner.is_host ? std::nullopt : std::optional(owner.rank),
                          piece.source->header.machine.host, piece.source->attempt,
                          last_current_step(piece), has_repeats});
    }
  }
  return {run_, key_, std::move(selected)};
}

bool SeriesReader::is_in_order(const std::vector<Piece>& pieces) const {
  int64_t previous = kAbsent;
  for (const Piece& piece : pieces) {
    const store::BlockInfo& block = piece.chunk.block;
    if (block.min_step > last_current_step(piece)) continue;
    if (by_time_ || !block.rising || block.min_step <= previous) return false;
    previous = std::min(block.max_step, last_current_step(piece));
  }
  return true;
}

Series SeriesReader::read(const Owner& owner, const std::vector<Piece>& pieces) {
  const auto start = [&] {
    Series series{.rank = owner.is_host ? std::nullopt : std::optional(owner.rank),
                  .host = owner.host};
    size_t most = 0;
    for (const Piece& piece : pieces) most += is_wanted(piece) ? piece.chunk.block.rows : 0;
    series.steps.reserve(most);
    series.values.reserve(most);
    series.unix_ns.reserve(filter_.with_times ? most : 0);
    series.sources.reserve(filter_.with_times ? most : 0);
    return series;
  };
  auto wanted = pieces | std::views::filter([&](const Piece& piece) { return is_wanted(piece); });

  Series series = start();
  if (is_in_order(pieces)) {
    for (const Piece& piece : wanted) append_in_order(piece, series);
    return series;
  }
  // Hardware is sampled in the order of time, unless a clock has been set back.
  if (by_time_) {
    for (const Piece& piece : wanted) append_unsorted(piece, series, nullptr);
    if (std::ranges::adjacent_find(series.unix_ns, std::greater_equal{}) == series.unix_ns.end())
      return series;
    series = start();
  }
  std::vector<Precedence> precedence;
  for (const Piece& piece : wanted) append_unsorted(piece, series, &precedence);
  return sort_points(series, precedence, by_time_, by_time_ || filter_.with_superseded);
}

void SeriesReader::append_unsorted(const Piece& piece, Series& series,
                                   std::vector<Precedence>* precedence) {
  const store::BlockInfo& block = piece.chunk.block;
  const auto axes =
      store_.axes(block, precedence != nullptr ? store::kAxisCount : store::kOrderAxis);
  const journal::Column words = store_.words(piece.chunk);
  const int64_t last_step = last_current_step(piece);
  size_t at = series.size();
  const auto resize = [&](size_t size) {
    series.steps.resize(size);
    series.unix_ns.resize(size);
    series.values.resize(size);
  };
  resize(at + block.rows);
  for (size_t i = 0; i < block.rows; ++i) {
    const auto step = series.steps[at] = static_cast<int64_t>(axes[store::kStepAxis][i]);
    const auto unix_ns = series.unix_ns[at] = static_cast<int64_t>(axes[store::kTimeAxis][i]);
    if (step < filter_.min_step || step > last_step || unix_ns < filter_.min_unix_ns ||
        unix_ns > filter_.max_unix_ns)
      continue;
    series.values[at++] = store::value_of(block.kind, words[i]);
    if (precedence != nullptr)
      precedence->push_back({axes[store::kOrderAxis][i], block.kind != store::BlockKind::kPoints});
  }
  resize(at);
  series.sources.resize(at, piece.source);
}

void SeriesReader::append_in_order(const Piece& piece, Series& series) {
  const store::BlockInfo& block = piece.chunk.block;
  std::vector<journal::Column> axes(1, journal::Column(block.rows));
  if (!filter_.with_times && block.is_consecutive()) {
    std::iota(axes[0].begin(), axes[0].end(), static_cast<uint64_t>(block.min_step));
  } else {
    axes = store_.axes(block, filter_.with_times ? store::kOrderAxis : store::kTimeAxis);
  }
  const journal::Column& steps = axes[store::kStepAxis];
  const auto as_step = [](uint64_t word) { return static_cast<int64_t>(word); };
  const auto first = std::ranges::lower_bound(steps, filter_.min_step, {}, as_step) - steps.begin();
  const auto last =
      std::ranges::upper_bound(steps, last_current_step(piece), {}, as_step) - steps.begin();
  if (first >= last) return;
  series.steps.insert(series.steps.end(), steps.begin() + first, steps.begin() + last);
  const journal::Column words = store_.words(piece.chunk);
  series.values.resize(series.size());
  std::transform(words.begin() + first, words.begin() + last, series.values.end() - (last - first),
                 [&](uint64_t word) { return store::value_of(block.kind, word); });
  if (!filter_.with_times) return;
  const journal::Column& times = axes[store::kTimeAxis];
  series.unix_ns.insert(series.unix_ns.end(), times.begin() + first, times.begin() + last);
  series.sources.resize(series.size(), piece.source);
}

std::vector<Owner> SeriesReader::owners() const {
  std::vector<Owner> owners;
  for (const auto& [owner, pieces] : pieces_) {
    if (std::ranges::any_of(pieces, [&](const Piece& piece) { return is_wanted(piece); }))
      owners.push_back(owner);
  }
  return owners;
}

std::optional<Series> SeriesReader::next() {
  if (!std::exchange(has_begun_, true)) expect([](const Piece&, bool) { return true; });
  while (!pieces_.empty()) {
    const auto entry = pieces_.extract(pieces_.begin());
    Series series = read(entry.key(), entry.mapped());
    if (series.size() > 0) return series;
  }
  return std::nullopt;
}

// Returns the pieces that have to be decoded after all. Only the lowest owner's last value is
// needed.
std::vector<SeriesReader::Piece> SeriesReader::count_without_decoding(std::vector<Piece> pieces,
                                                                      bool is_lowest,
                                                                      Summary& summary) const {
  const bool in_order = is_in_order(pieces);
  const bool may_repeat =
      !in_order && !by_time_ &&
      std::ranges::any_of(pieces, [](const Piece& piece) { return piece.chunk.block.has_steps(); });
  if (may_repeat) return pieces;
  const auto end_of = [&](const Piece& piece) {
    return in_order ? piece.chunk.block.max_step : piece.chunk.block.max_unix_ns;
  };
  const int64_t latest =
      in_order ? end_of(pieces.back()) : std::ranges::max(pieces | std::views::transform(end_of));
  std::erase_if(pieces, [&](const Piece& piece) {
    const bool has_last = is_lowest && end_of(piece) == latest;
    if (!is_wanted_whole(piece) || (has_last && !(in_order && piece.chunk.last))) return false;
    if (has_last) summary.last = *piece.chunk.last;
    summary.count += piece.chunk.block.rows;
    summary.min = std::fmin(summary.min, piece.chunk.min);
    summary.max = std::fmax(summary.max, piece.chunk.max);
    return true;
  });
  return pieces;
}

Summary SeriesReader::summarize() {
  expect([&](const Piece& piece, bool in_order) {
    return !is_wanted_whole(piece) || !(in_order || by_time_);
  });
  Summary all;
  for (auto& [owner, pieces] : std::exchange(pieces_, {})) {
    std::erase_if(pieces, [&](const Piece& piece) { return !is_wanted(piece); });
    if (pieces.empty()) continue;
    const int64_t last_chunk = pieces.back().chunk.id;
    const bool in_order = is_in_order(pieces);
    Summary counted{.lowest_owner = owner};
    const std::vector<Piece> rest =
        count_without_decoding(std::move(pieces), all.count == 0, counted);
    const Series series = read(owner, rest);
    Summary decoded{.count = series.size(), .lowest_owner = owner};
    for (const double value : series.values) {
      decoded.last = value;
      decoded.min = std::fmin(decoded.min, value);
      decoded.max = std::fmax(decoded.max, value);
    }
    const bool ends_with_counted = in_order && !rest.empty() && rest.back().chunk.id != last_chunk;
    all.extend(ends_with_counted ? decoded : counted);
    all.extend(ends_with_counted ? counted : decoded);
  }
  return all;
}

}  // namespace stepwatch::model
