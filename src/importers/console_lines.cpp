#include "importers/console_lines.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <set>

#include "base/clock.h"
#include "base/text.h"
#include "importers/times.h"
#include "recorder/capture/line_cutter.h"

namespace stepwatch::importers {
namespace {

constexpr size_t kMaxConsoleBytes = size_t{1} << 30;
constexpr size_t kConsoleChunkBytes = 1 << 20;
constexpr int64_t kDayNs = 86'400 * kNanosPerSecond;

// What stands in front of a line.
struct Prefixes {
  std::optional<int> task;        // "3: ", from srun --label
  std::optional<int> local_rank;  // "[default3]:", from torchrun --tee
  std::optional<int> rank;        // "[rank3]:" from PyTorch, or "[1,3]<stdout>:" from mpirun
};

// Removes `before`, a number and `after`, if the text begins with those.
std::optional<int> take(std::string_view before, std::string_view after, std::string_view& text) {
  if (!text.starts_with(before)) return std::nullopt;
  const size_t end = std::min(text.find_first_not_of("0123456789", before.size()), text.size());
  const auto number = parse_number<int>(text.substr(before.size(), end - before.size()));
  if (!number || *number >= kMaxRanks || !text.substr(end).starts_with(after)) return std::nullopt;
  text.remove_prefix(end + after.size());
  return number;
}

std::optional<int> take_task(std::string_view& text) {
  std::string_view rest = text.substr(std::min(text.find_first_not_of(' '), text.size()));
  const auto task = take("", ":", rest);
  if (!task || !(rest.empty() || rest.starts_with(' '))) return std::nullopt;
  text = rest.substr(rest.empty() ? 0 : 1);
  return task;
}

Prefixes take_prefixes(bool has_labels, std::string_view& text) {
  Prefixes found{has_labels ? take_task(text) : std::nullopt, take("[default", "]:", text),
                 std::nullopt};
  for (const char* const after : {"]<stdout>:", "]<stderr>:"}) {
    if (!found.rank) found.rank = take("[1,", after, text);
  }
  // With `--role rank`, torchrun's own prefix looks like PyTorch's, and comes before it.
  while (const auto rank = take("[rank", "]:", text)) {
    found.rank = rank;
    if (text.starts_with(' ')) text.remove_prefix(1);
  }
  // A progress bar leaves its line unfinished.
  if (!found.rank && text.ends_with("]: Traceback (most recent call last):"))
    found.rank = number_after("[rank", text);
  if (!found.rank) found.rank = number_after("[Rank", text.substr(0, 120));
  if (found.rank < 0 || found.rank >= kMaxRanks) found.rank.reset();
  return found;
}

// A program's own lines may begin with a number and a colon too, but then the numbers do not recur.
bool has_labels(const std::vector<ConsoleLine>& lines) {
  size_t labelled = 0;
  std::set<int> tasks;
  for (const ConsoleLine& line : lines) {
    std::string_view text = line.text;
    if (const auto task = take_task(text)) {
      ++labelled;
      tasks.insert(*task);
    }
  }
  return 3 * labelled > lines.size() && labelled >= 2 * tasks.size();
}

// Lines that show both a launcher's place and a rank tell the rank of the others from that place.
void find_ranks(std::vector<ConsoleLine>& lines) {
  const bool is_labelled = has_labels(lines);
  std::vector<Prefixes> all;
  std::map<std::pair<int, int>, std::set<int>> ranks_at;
  int ranks_on_node = 0;
  bool tasks_are_nodes = false;
  for (ConsoleLine& line : lines) {
    std::string_view text = line.text;
    const Prefixes& found = all.emplace_back(take_prefixes(is_labelled, text));
    line.text = std::string(text);
    if (found.rank)
      ranks_at[{found.task.value_or(-1), found.local_rank.value_or(-1)}].insert(*found.rank);
    ranks_on_node = std::max(ranks_on_node, found.local_rank.value_or(-1) + 1);
    tasks_are_nodes |= (found.task && found.rank && found.task != found.rank) ||
                       line.text.find("distributed/run.py") != std::string::npos ||
                       line.text.find("ChildFailedError") != std::string::npos;
  }
  for (size_t i = 0; i < lines.size(); ++i) {
    const auto& [task, local_rank, rank] = all[i];
    lines[i].task = task;
    lines[i].rank = rank;
    if (rank || !(local_rank || (task && !tasks_are_nodes))) continue;
    const std::set<int>& seen = ranks_at[{task.value_or(-1), local_rank.value_or(-1)}];
    const int64_t counted =
        local_rank ? int64_t{task.value_or(0)} * ranks_on_node + *local_rank : task.value_or(0);
    if (seen.size() == 1) lines[i].rank = *seen.begin();
    if (seen.empty() && counted < kMaxRanks) lines[i].rank = static_cast<int>(counted);
  }
}

// PyTorch writes "W0102 03:04:05.678", without a year.
std::optional<int64_t> time_in_style_of_glog(std::string_view text, int64_t newest_unix_ns) {
  if (text.starts_with('[')) text.remove_prefix(1);
  const auto [day, time] = cut_at(text.substr(std::min<size_t>(text.size(), 1), 24), ' ');
  const auto digits = parse_number<unsigned>(day);
  if (!digits || std::string_view("IWEF").find(text[0]) == std::string_view::npos)
    return std::nullopt;
  const int year =
      fmt::localtime(static_cast<std::time_t>(newest_unix_ns / kNanosPerSecond)).tm_year + 1900;
  const auto in_year = [&, time = time](int guess) {
    return unix_ns_from(fmt::format("{}-{}-{} {}", guess, *digits / 100, *digits % 100, time));
  };
  const auto found = in_year(year);
  return found > newest_unix_ns ? in_year(year - 1) : found;
}

std::optional<int64_t> date_in(std::string_view text) {
  constexpr size_t kMostBeforeDate = 12;
  constexpr std::string_view kSlurmsLead = "CANCELLED AT ";
  if (const size_t at = text.find(kSlurmsLead); at != std::string_view::npos)
    return unix_ns_from(text.substr(at + kSlurmsLead.size()));
  if (const size_t at = text.substr(0, kMostBeforeDate).find("20"); at != std::string_view::npos) {
    if (const auto time = unix_ns_from(text.substr(at))) return time;
  }
  return std::nullopt;
}

void find_times(std::span<ConsoleLine> lines, int64_t modified_unix_ns) {
  constexpr int64_t kTickNs = 1000;
  std::optional<int64_t> latest;
  for (const ConsoleLine& line : lines) latest = std::max(latest, date_in(line.text));
  // A job goes on after the last date that it printed, but hardly for months.
  const int64_t newest_unix_ns =
      std::min(std::exchange(latest, std::nullopt).value_or(modified_unix_ns) + 180 * kDayNs,
               modified_unix_ns + kDayNs);
  size_t undated = 0;
  for (ConsoleLine& line : lines) {
    const auto date = date_in(line.text);
    const auto own = date ? date : time_in_style_of_glog(line.text, newest_unix_ns);
    latest = std::max(own, latest ? std::optional(*latest + kTickNs) : std::nullopt);
    line.unix_ns = latest.value_or(0);
    undated += latest ? 0 : 1;
  }
  int64_t time = undated < lines.size() ? lines[undated].unix_ns : modified_unix_ns;
  while (undated > 0) lines[--undated].unix_ns = time -= kTickNs;
}

void read_file(const fs::path& path, const ImportRequest& request,
               std::vector<ConsoleLine>& lines) {
  const File file = open_input(path, kMaxConsoleBytes);
  const auto stream =
      path.extension() == ".err" ? journal::Stream::kStderr : journal::Stream::kStdout;
  recorder::LineCutter cutter;
  std::string chunk;
  for (size_t at = 0; chunk.clear(), file.read_at(at, kConsoleChunkBytes, chunk) > 0;
       at += chunk.size()) {
    request.on_progress(at, file.size());
    std::string_view bytes = at == 0 ? without_byte_order_mark(chunk) : chunk;
    while (auto text = cutter.next_line(bytes)) lines.push_back({{stream, 0, std::move(*text)}});
  }
  if (auto text = cutter.take_unfinished()) lines.push_back({{stream, 0, std::move(*text)}});
}

}  // namespace

std::optional<int> number_after(std::string_view lead, std::string_view text) {
  const size_t at = text.find(lead);
  if (at == std::string_view::npos) return std::nullopt;
  const std::string_view rest = trim(text.substr(at + lead.size()));
  return parse_number<int>(rest.substr(0, rest.find_first_not_of("0123456789", 1)));
}

std::vector<ConsoleLine> read_console_lines(const Files& files, const ImportRequest& request) {
  std::vector<ConsoleLine> lines;
  std::vector<size_t> ends;
  for (const fs::path& path : files) {
    read_file(path, request, lines);
    ends.push_back(lines.size());
  }
  find_ranks(lines);
  for (size_t i = 0; i < files.size(); ++i)
    find_times(std::span(lines).first(ends[i]).subspan(i == 0 ? 0 : ends[i - 1]),
               modified_unix_ns(files[i]));
  return lines;
}

}  // namespace stepwatch::importers
