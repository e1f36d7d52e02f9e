#include "model/output_window.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "base/clock.h"
#include "base/text.h"

namespace stepwatch::model {
namespace {

constexpr size_t kMostLines = 10'000;
constexpr size_t kLinesRead = 100'000;  // of all journals together
constexpr size_t kLeastLinesOfJournal = 20;
constexpr int64_t kSearchNs = 5 * kNanosPerSecond;

// Reads the lines on one side of a step.
class Side {
 public:
  Side(store::Store& store, const RunView& run, const OutputRequest& request)
      : store_(store), run_(run), request_(request), search_(lower(request.search)) {
    for (const Process& process : run.processes) {
      if (process.role != Process::Role::kAgent &&
          request.attempt.value_or(process.attempt) == process.attempt &&
          (request.ranks.empty() || std::ranges::binary_search(request.ranks, process.rank)))
        writers_.push_back(&process);
    }
  }

  bool has_more() const { return has_more_; }
  bool is_cut_short() const { return is_cut_short_; }

  // The first or the last `range.most` lines, after folding.
  std::vector<SharedLine> read(store::TextRange range) {
    const size_t wanted = range.most;
    range.most = std::min(wanted + 1, std::max(kLinesRead / std::max<size_t>(writers_.size(), 1),
                                               kLeastLinesOfJournal));
    // Past the end of one journal's share, the others' lines would have gaps between them.
    double earliest = -INFINITY;
    double latest = INFINITY;
    std::vector<Line> lines;
    for (const Process* writer : writers_) {
      std::vector<store::Text> texts =
          search_.empty() ? store_.texts(writer->id, range) : search(*writer, range);
      if (texts.size() == range.most) {
        has_more_ = true;
        if (range.from_end) earliest = std::max(earliest, to_seconds(texts.front().unix_ns));
        if (!range.from_end) latest = std::min(latest, to_seconds(texts.back().unix_ns));
      }
      for (store::Text& text : texts) lines.push_back(line_of(run_, *writer, std::move(text)));
    }
    std::vector<SharedLine> folded = fold(std::move(lines));
    std::erase_if(folded, [&](const SharedLine& one) {
      return one.line.time < earliest || one.line.time > latest;
    });
    if (folded.size() <= wanted) return folded;
    has_more_ = true;
    const auto first =
        range.from_end ? folded.end() - static_cast<ptrdiff_t>(wanted) : folded.begin();
    return {first, first + static_cast<ptrdiff_t>(wanted)};
  }

 private:
  std::vector<store::Text> search(const Process& writer, const store::TextRange& range) {
    std::deque<store::Text> found;
    store::TextRange page{
        .min_step = range.min_step, .max_step = range.max_step, .most = kMostLines};
    for (bool is_full = true; is_full && (range.from_end || found.size() < range.most);) {
      is_cut_short_ = monotonic_ns() > deadline_ns_;
      if (is_cut_short_) break;
      std::vector<store::Text> texts = store_.texts(writer.id, page);
      is_full = texts.size() == page.most;
      for (store::Text& text : texts) {
        page.after_order = text.order;
        if (lower(text.text).find(search_) != std::string::npos) found.push_back(std::move(text));
        if (found.size() > range.most) range.from_end ? found.pop_front() : found.pop_back();
      }
    }
    return {found.begin(), found.end()};
  }

  std::vector<SharedLine> fold(std::vector<Line> lines) const {
    std::ranges::stable_sort(lines, {}, &Line::time);
    SharedLines shared;
    std::vector<SharedLine> single;
    for (Line& line : lines) {
      const int rank = line.rank;
      request_.folds ? shared.add(std::move(line)) : single.push_back({std::move(line), {rank}});
    }
    return request_.folds ? shared.take_until(INFINITY) : single;
  }

  store::Store& store_;
  const RunView& run_;
  const OutputRequest& request_;
  const std::string search_;
  const int64_t deadline_ns_ = monotonic_ns() + kSearchNs;
  std::vector<const Process*> writers_;
  bool has_more_ = false;
  bool is_cut_short_ = false;
};

}  // namespace

OutputWindow output_window(store::Store& store, const RunView& run, const OutputRequest& request) {
  const size_t limit = std::clamp<size_t>(request.limit, 2, kMostLines);
  const int64_t last_before = request.step ? std::max(*request.step, INT64_MIN + 1) - 1 : INT64_MAX;
  Side before(store, run, request);
  OutputWindow window{
      before.read(
          {.max_step = last_before, .most = request.step ? limit / 2 : limit, .from_end = true}),
      before.has_more(), false, before.is_cut_short()};
  if (!request.step) return window;
  Side after(store, run, request);
  std::ranges::move(after.read({.min_step = *request.step, .most = limit / 2}),
                    std::back_inserter(window.lines));
  std::ranges::stable_sort(window.lines, {}, [](const SharedLine& one) { return one.line.time; });
  window.has_later = after.has_more();
  window.is_cut_short |= after.is_cut_short();
  return window;
}

}  // namespace stepwatch::model
