#include "importers/console_ends.h"

#include <algorithm>
#include <csignal>

#include "base/text.h"

namespace stepwatch::importers {
namespace {

bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// Follows each writer's lines, since those of several tracebacks may be interleaved.
class TracebackReader {
 public:
  explicit TracebackReader(ConsoleEnds& ends) : ends_(ends) {}

  void add(const ConsoleLine& line) {
    constexpr size_t kMaxBytes = 64 << 10;
    Writer& writer = writers_[{line.rank, line.rank ? std::nullopt : line.task}];
    const std::string before = line.text.empty() ? "" : std::exchange(writer.last_line, line.text);
    if (line.text.ends_with("Traceback (most recent call last):")) {
      writer.is_harmless = before.starts_with("Exception ignored") ||
                           before.starts_with("Exception in thread") ||
                           before.starts_with("--- Logging error") ||
                           (writer.is_harmless && has(before, "above exception"));
      writer.is_chained = has(before, "above exception");
      writer.text = "Traceback (most recent call last):\n";
    } else if (!writer.text.empty() && line.text.starts_with(' ')) {
      if (writer.text.size() < kMaxBytes) writer.text += line.text + "\n";
    } else if (const std::string_view type = type_in(line.text);
               !writer.text.empty() && !type.empty()) {
      const std::string frames = std::exchange(writer.text, "");
      if (!writer.is_harmless && !has(frames, "_run_finalizers"))
        finish(line, type, frames, writer.is_chained);
    } else if (!line.text.empty() && !line.text.starts_with(' ') &&
               !line.text.starts_with("frame #")) {
      ++ends_.ordinary_lines;
    }
  }

 private:
  struct Writer {
    std::string text;  // of the traceback that is being printed
    std::string last_line;
    bool is_harmless = false;  // Python prints some errors and goes on
    bool is_chained = false;
  };

  // Of a line such as "torch.OutOfMemoryError: CUDA out of memory".
  static std::string_view type_in(std::string_view text) {
    const std::string_view path = cut_at(text, ':').first;
    const std::string_view type = path.substr(path.rfind('.') + 1);
    const bool is_name = std::ranges::all_of(
        path, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.'; });
    const bool is_class =
        std::ranges::any_of(type, [](unsigned char c) { return std::islower(c) != 0; });
    return is_name && is_class ? type : "";
  }

  void finish(const ConsoleLine& line, std::string_view type, const std::string& frames,
              bool is_chained) {
    constexpr size_t kMostUnnamed = 1000;
    const bool is_of_launcher = type == "ChildFailedError" || type == "ProcessRaisedException" ||
                                type == "ProcessExitedException" ||
                                (type == "CalledProcessError" && has(frames, "launch"));
    if (is_of_launcher) return void(ends_.launcher_says_failed = true);
    // That is how torchrun reports that it was told to stop.
    if (type == "SignalException")
      return void(ends_.cancellation = ends_.cancellation.value_or(line));
    Traceback traceback{std::string(type), std::string(trim(cut_at(line.text, ':').second)),
                        frames + line.text, line.unix_ns, ends_.ordinary_lines};
    if (line.rank) return void(ends_.tracebacks[*line.rank] = std::move(traceback));
    if (!ends_.unnamed.empty() && (is_chained || ends_.unnamed.size() == kMostUnnamed))
      ends_.unnamed.pop_back();
    ends_.unnamed.push_back(std::move(traceback));
  }

  ConsoleEnds& ends_;
  std::map<std::pair<std::optional<int>, std::optional<int>>, Writer> writers_;
};

// torchrun ends with a list that has the lines "host : a", "rank : 1 (local_rank: 1)" and
// "exitcode : -9 (pid: 7)" for each rank that failed.
class FailureListReader {
 public:
  explicit FailureListReader(ConsoleEnds& ends) : ends_(ends) {}

  void add(const ConsoleLine& line) {
    const auto [name, value] = cut_at(line.text, ':');
    auto& [host, rank, is_first] = by_node_[line.task];
    is_first |= line.text.starts_with("Root Cause");
    if (trim(name) == "host") host = trim(value);
    if (trim(name) == "rank" && has(value, "(local_rank")) rank = number_after(":", line.text);
    const auto code = trim(name) == "exitcode" ? number_after(":", line.text) : std::nullopt;
    if (!code || !rank || *rank < 0 || *rank >= kMaxRanks) return;
    ends_.launcher_says_failed = true;
    ends_.exits.try_emplace(*rank, Exit{*code, line.unix_ns, std::exchange(is_first, false)});
    ends_.hosts[*rank] = host;
    rank.reset();
  }

 private:
  ConsoleEnds& ends_;
  std::map<std::optional<int>, std::tuple<std::string, std::optional<int>, bool>> by_node_;
};

int exit_code_in_words_of_slurm(std::string_view words) {
  constexpr std::pair<std::string_view, int> kSignals[] = {
      {"Killed", SIGKILL},  {"Out Of Memory", SIGKILL},      {"Terminated", SIGTERM},
      {"Aborted", SIGABRT}, {"Segmentation fault", SIGSEGV}, {"Bus error", SIGBUS}};
  for (const auto& [text, signal] : kSignals) {
    if (has(words, text)) return -signal;
  }
  return number_after("exit code", words).value_or(1);
}

// As in "srun: error: node7: tasks 0-2,5: Killed".
void add_failed_tasks(const ConsoleLine& line, bool tasks_are_ranks, ConsoleEnds& ends) {
  const size_t at = line.text.find("srun: error: ");
  const auto parts = at == std::string::npos ? std::vector<std::string_view>()
                                             : split(std::string_view(line.text).substr(at), ":");
  if (parts.size() < 5 || !trim(parts[3]).starts_with("task")) return;
  ends.launcher_says_failed = true;
  for (const std::string_view range :
       split(tasks_are_ranks ? cut_at(trim(parts[3]), ' ').second : "", ",")) {
    const auto [from, to] = cut_at(range, '-');
    const int first = parse_number<int>(from).value_or(kMaxRanks);
    for (int task = first; task <= std::min(parse_number<int>(to).value_or(first), kMaxRanks - 1);
         ++task) {
      ends.exits.try_emplace(task, Exit{exit_code_in_words_of_slurm(parts[4]), line.unix_ns});
      ends.hosts[task] = trim(parts[2]);
    }
  }
}

// From mp.spawn, NCCL's watchdog, DeepSpeed's launcher, the shell and Slurm.
void add_other_reports(const ConsoleLine& line, ConsoleEnds& ends) {
  const std::string& text = line.text;
  const auto child = has(text, " terminated with ") ? number_after("rocess ", text) : std::nullopt;
  if (child && *child >= 0 && *child < kMaxRanks)
    ends.exits[*child] = {has(text, "SIGKILL")   ? -SIGKILL
                          : has(text, "SIGSEGV") ? -SIGSEGV
                          : has(text, "SIGABRT") ? -SIGABRT
                                                 : 1,
                          line.unix_ns};
  if (line.rank && has(text, "Watchdog caught collective operation timeout"))
    ends.exits.try_emplace(*line.rank, Exit{-SIGABRT, line.unix_ns});
  auto code = number_after("exits with return code =", text);
  if (number_after(": line ", text) && exit_code_in_words_of_slurm(text) < 0)
    code = exit_code_in_words_of_slurm(text);
  if (code && *code != -SIGTERM && !ends.cancellation) ends.exit_code = *code;
  ends.launcher_says_failed |=
      ends.exit_code != 0 || has(text, "failed (exitcode") || has(text, "DUE TO NODE FAILURE");
  ends.world_size =
      std::clamp(number_after("dist_world_size=", text).value_or(ends.world_size), 0, kMaxRanks);
}

}  // namespace

ConsoleEnds find_ends(const std::vector<ConsoleLine>& lines) {
  ConsoleEnds ends;
  TracebackReader tracebacks(ends);
  FailureListReader failures(ends);
  const bool has_torchrun = std::ranges::any_of(lines, [](const ConsoleLine& line) {
    return has(line.text, "distributed/elastic") || has(line.text, "distributed.elastic") ||
           has(line.text, "distributed/run.py");
  });
  for (const ConsoleLine& line : lines) {
    tracebacks.add(line);
    failures.add(line);
    add_failed_tasks(line, !has_torchrun, ends);
    if (has(line.text, "***") && has(line.text, " CANCELLED AT ") &&
        !has(line.text, "NODE FAILURE") &&
        !(ends.cancellation && has(ends.cancellation->text, "DUE TO")))
      ends.cancellation = {line.stream, ends.cancellation.value_or(line).unix_ns, line.text};
    if (has(line.text, "oom_kill event") || has(line.text, "oom-kill event"))
      ends.out_of_memory = line;
    add_other_reports(line, ends);
  }
  return ends;
}

}  // namespace stepwatch::importers
