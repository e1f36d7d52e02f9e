#include "model/output.h"

#include <algorithm>

#include "base/clock.h"

namespace stepwatch::model {
namespace {

constexpr size_t kLinesInPage = 20'000;
constexpr size_t kLeastLinesOfJournalInPage = 20;

// Where a journal's last `count` lines begin.
int64_t order_before_tail(store::Store& store, const Process& process, size_t count) {
  constexpr size_t kLongestTail = 100'000;
  if (count > kLongestTail) fail("a tail has {} lines at most", kLongestTail);
  const auto last = store.texts(process.id, {.most = count + 1, .from_end = true});
  return last.size() > count ? last.front().order : 0;
}

}  // namespace

Line line_of(const RunView& run, const Process& process, store::Text text) {
  if (text.step == journal::kAbsent && !process.header.parent_journal.empty()) {
    for (const Process& parent : run.processes) {
      if (parent.header.id == process.header.parent_journal) text.step = parent.state.last_step;
    }
  }
  return {process.rank,
          process.attempt,
          journal::unless_absent(text.step),
          to_seconds(text.unix_ns),
          std::string(name_of(text.stream)),
          std::move(text.text)};
}

LinePage read_lines(store::Store& store, const RunView& run, const LineRequest& request) {
  std::vector<const Process*> writers;
  for (const Process& process : run.processes) {
    if (process.role != Process::Role::kAgent &&
        request.rank.value_or(process.rank) == process.rank)
      writers.push_back(&process);
  }
  if (writers.empty() && request.rank) fail("run '{}' has no rank {}", run.name, *request.rank);

  LinePage page{.cursor = request.cursor, .has_ended = run.end_unix_ns().has_value()};
  for (const Attempt& attempt : run.attempts)
    page.ranks_by_attempt.push_back(static_cast<int>(attempt.ranks.size()));
  const size_t most =
      std::max(kLinesInPage / std::max<size_t>(writers.size(), 1), kLeastLinesOfJournalInPage);

  // The page ends where the first journal's share of it does, so that the next follows in time.
  std::vector<std::vector<store::Text>> texts;
  int64_t horizon_ns = INT64_MAX;
  for (const Process* writer : writers) {
    const auto [place, is_new] = page.cursor.try_emplace(writer->header.id, 0);
    if (is_new && request.tail) place->second = order_before_tail(store, *writer, *request.tail);
    const auto& own =
        texts.emplace_back(store.texts(writer->id, {.after_order = place->second, .most = most}));
    if (own.size() < most) continue;
    page.has_more = true;
    horizon_ns = std::min(horizon_ns, std::ranges::max(own, {}, &store::Text::unix_ns).unix_ns);
  }

  std::multimap<int64_t, Line> by_time;
  for (size_t i = 0; i < writers.size(); ++i) {
    int64_t latest_ns = INT64_MIN;  // a clock may be set back
    for (store::Text& text : texts[i]) {
      latest_ns = std::max(latest_ns, text.unix_ns);
      if (latest_ns > horizon_ns) break;
      page.cursor[writers[i]->header.id] = text.order;
      if (text.text.find(request.grep) != std::string::npos)
        by_time.emplace(latest_ns, line_of(run, *writers[i], std::move(text)));
    }
  }
  for (auto& [time, line] : by_time) page.lines.push_back(std::move(line));
  return page;
}

std::vector<Line> last_lines(store::Store& store, const RunView& run, const Process& rank,
                             size_t most) {
  std::vector<Line> lines;
  for (const Process& process : run.processes) {
    if (&process != &rank && process.header.parent_journal != rank.header.id) continue;
    for (store::Text& text : store.texts(process.id, {.most = most, .from_end = true}))
      lines.push_back(line_of(run, process, std::move(text)));
  }
  std::ranges::stable_sort(lines, {}, &Line::time);
  lines.erase(lines.begin(), lines.end() - static_cast<ptrdiff_t>(std::min(most, lines.size())));
  return lines;
}

}  // namespace stepwatch::model
