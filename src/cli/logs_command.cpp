#include <cstdio>
#include <thread>

#include "api/answer_json.h"
#include "api/reader.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "model/shared_lines.h"

namespace stepwatch::cli {
namespace {

// A page may end between two ranks' copies of a line, so its last seconds are held back.
constexpr double kHeldBackSeconds = 10;

// Prints as it goes, since a run's output may be larger than memory.
class Printer {
 public:
  explicit Printer(const Arguments& arguments) : arguments_(arguments) {}

  void print(const std::vector<model::SharedLine>& lines,
             const std::vector<int>& ranks_by_attempt) {
    for (const model::SharedLine& shared : lines) {
      arguments_.json ? print_as_json(shared) : print_as_text(shared, ranks_by_attempt);
      ++printed_;
    }
    if (std::fflush(stdout) != 0) throw std::system_error(errno, std::generic_category(), "stdout");
  }

  void finish() const {
    if (arguments_.json && !arguments_.follow) std::puts(printed_ == 0 ? "[]" : "\n]");
    if (!arguments_.json && printed_ == 0 && arguments_.grep.empty() && !arguments_.tail)
      print_notice(
          "no output was kept; that takes `stepwatch run` without --no-logs, or init(logs=True)");
  }

 private:
  void print_as_json(const model::SharedLine& shared) const {
    Json line = api::encode(shared.line);
    line["ranks"] = shared.ranks;
    arguments_.follow ? fmt::print("{}\n", to_text(line))
                      : fmt::print("{}\n{}", printed_ == 0 ? "[" : ",", to_text(line));
  }

  void print_as_text(const model::SharedLine& shared, const std::vector<int>& ranks_by_attempt) {
    const model::Line& line = shared.line;
    if (ranks_by_attempt.size() > 1 && std::exchange(attempt_, line.attempt) != line.attempt)
      print_heading(fmt::format("Attempt {}", line.attempt));
    std::string text;
    for (const char c : line.text) c == '\t' ? text.append(8 - text.size() % 8, ' ') : text += c;
    if (arguments_.rank) return print_line(text);
    const bool is_of_all = shared.ranks.size() > 1 &&
                           std::ssize(shared.ranks) >= ranks_by_attempt.at(line.attempt - 1);
    print_line(fmt::format("{} {:<9} | {}", format_time(line.time),
                           is_of_all ? "all" : format_ranks(shared.ranks), text));
  }

  const Arguments& arguments_;
  size_t printed_ = 0;
  int attempt_ = 0;
};

}  // namespace

int show_logs(api::Reader& runs, const Arguments& arguments) {
  // A launcher may restart the job, and a dead rank's last lines come a moment after its end.
  constexpr int kRoundsAfterEnd = 3;
  model::LineRequest request{arguments.rank, arguments.grep, arguments.tail};
  model::SharedLines shared;
  Printer printer(arguments);
  double latest = -INFINITY;
  double printed_until = -INFINITY;
  for (int rounds_after_end = 0;;) {
    model::LinePage page = runs.lines({arguments.run}, request);
    request.cursor = std::move(page.cursor);
    request.tail.reset();
    for (model::Line& line : page.lines) {
      latest = std::max(latest, line.time);
      shared.add(std::move(line));
    }
    if (page.has_more) {
      printer.print(shared.take_until(latest - kHeldBackSeconds), page.ranks_by_attempt);
      continue;
    }
    rounds_after_end = page.has_ended ? rounds_after_end + 1 : 0;
    const bool is_done = !arguments.follow || rounds_after_end > kRoundsAfterEnd;
    // While following, a line waits one round for the other ranks' copies.
    printer.print(shared.take_until(is_done ? INFINITY : std::exchange(printed_until, latest)),
                  page.ranks_by_attempt);
    if (is_done) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
  }
  printer.finish();
  return 0;
}

}  // namespace stepwatch::cli
