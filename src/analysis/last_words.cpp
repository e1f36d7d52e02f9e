#include "analysis/last_words.h"

#include <fmt/format.h>

#include <ranges>

#include "analysis/wording.h"
#include "base/text.h"

namespace stepwatch::analysis {
namespace {

using schema::Frames;
using Role = schema::Message::Role;

constexpr size_t kLinesShown = 3;

std::string describe(const Frames& frames) {
  return fmt::to_string(
      fmt::join(frames | std::views::take(kLinesShown) | std::views::transform(schema::describe),
                ", called from "));
}

void add_frames(const LastWords& words, int rank, Finding& finding) {
  finding.frames = schema::own_frames(words.frames);
  if (!finding.frames.empty()) {
    const bool is_in_library = words.frames[0] != finding.frames[0];
    finding.evidence.push_back(fmt::format(
        "Rank {} {} in {}{}.", rank, finding.kind == schema::kind::kHang ? "stands" : "was",
        describe(finding.frames),
        is_in_library ? "; the innermost frame is " + schema::describe(words.frames[0]) : ""));
  }
  if (finding.cause != schema::cause::kLoader) return;
  // A worker that has nothing to do shows only PyTorch's frames.
  for (const Frames& worker : words.workers) {
    const Frames own = schema::own_frames(worker);
    if (own.empty()) continue;
    finding.evidence.push_back(fmt::format("A worker of its loader stands in {}.", describe(own)));
    finding.frames.insert(finding.frames.begin(), own.begin(), own.end());
    return;
  }
}

// The size that follows one of these words in an allocator's message, such as "2.00 GiB".
std::optional<std::string> size_after(std::string_view message,
                                      std::initializer_list<std::string_view> leads) {
  for (const std::string_view lead : leads) {
    const size_t at = message.find(lead);
    if (at == message.npos) continue;
    const auto words = split(message.substr(at + lead.size(), 40), " ");
    const auto number = words.size() < 2 ? std::nullopt : parse_number<double>(words[0]);
    if (!number) continue;
    const std::string_view unit = words[1].substr(0, words[1].find_first_of(".,;)"));
    return unit == "bytes" ? format_bytes(*number) : fmt::format("{} {}", words[0], unit);
  }
  return std::nullopt;
}

std::optional<std::string> describe_memory(std::string_view message,
                                           const std::optional<schema::MemoryUse>& host) {
  const auto asked =
      size_after(message, {"ried to allocate ", "rying to allocate ", "Unable to allocate "});
  const std::string lead = asked ? fmt::format("It asked for {}, and held", *asked) : "It held";
  if (const auto capacity = size_after(message, {"total capacity of ", "total capacty of "})) {
    const auto held = size_after(message, {"this process has ", "Of the allocated memory "});
    return fmt::format("{} {}. The limit is its GPU's memory, {}, of which {} was free.", lead,
                       held.value_or("an unknown amount"), *capacity,
                       size_after(message, {"of which "}).value_or("too little"));
  }
  const bool is_of_gpu = lower(message).find("out of memory") != std::string::npos;
  if (!host || is_of_gpu)
    return asked ? std::optional("It asked for " + *asked + ".") : std::nullopt;
  return fmt::format("{} {}. The limit is {}, {}.", lead, format_bytes(host->held_bytes),
                     host->limit, format_bytes(host->limit_bytes));
}

// Causes are quoted. Their echoes on other ranks are only counted, unless there is nothing else.
void add_complaints(const AttemptRecord& attempt, int witness, Finding& finding) {
  std::vector<int> echoing;
  for (const RankState& rank : attempt.ranks) {
    if (!rank.complaint) continue;
    const int number = rank.rank.number;
    const auto& [line, message] = *rank.complaint;
    const bool is_blamed = std::ranges::binary_search(finding.ranks, number);
    if (!is_blamed && number != witness) {
      if (message->role >= Role::kNetwork) echoing.push_back(number);
    } else if (finding.log_lines.size() < kLinesShown && message->role != Role::kScheduler &&
               (message->role != Role::kEcho || !is_blamed)) {
      finding.log_lines.push_back(line);
      if (number == witness)
        finding.evidence.push_back(
            fmt::format("Rank {}'s output says that {}.", number, message->meaning));
    }
  }
  if (!echoing.empty() && !finding.ranks.empty()) {
    finding.evidence.push_back(fmt::format(
        "The errors of {} about a lost peer or a timeout are only echoes.", format_ranks(echoing)));
  }
}

// The traceback of the rank's exception says nothing that the finding's frames do not.
std::span<const schema::LogLine> before_traceback(const LastWords& words) {
  auto end = std::ranges::find_last_if(words.lines, [](const schema::LogLine& line) {
               return line.text.ends_with("Traceback (most recent call last):");
             }).begin();
  if (words.exception.empty() || end == words.lines.end()) return words.lines;
  // multiprocessing names the process first.
  if (end != words.lines.begin() && std::prev(end)->text.starts_with("Process ")) --end;
  return {words.lines.begin(), end};
}

}  // namespace

void add_last_words(const AttemptRecord& attempt, const LastWords& words, Finding& finding) {
  const auto witness = std::ranges::find(attempt.ranks, finding.witness,
                                         [](const RankState& rank) { return rank.rank.number; });
  if (witness == attempt.ranks.end()) return;
  add_frames(words, witness->rank.number, finding);
  add_complaints(attempt, witness->rank.number, finding);
  if (finding.log_lines.empty()) {
    for (const schema::LogLine& line : before_traceback(words) | std::views::reverse) {
      if (!trim(line.text).empty() && !line.text.starts_with("stepwatch: ") &&
          finding.log_lines.size() < kLinesShown)
        finding.log_lines.insert(finding.log_lines.begin(), line);
    }
  }

  const schema::Message* message = schema::recognize(words.exception);
  if (witness->complaint &&
      (message == nullptr || witness->complaint->message->role < message->role))
    message = witness->complaint->message;
  // A hardware XID outweighs the illegal access that it shows up as.
  const bool explains = message != nullptr && !finding.blames_host && !finding.is_explained &&
                        witness->last_xids.empty() &&
                        (message->role == Role::kCause ||
                         (message->role == Role::kNetwork && finding.kind == schema::kind::kCrash));
  if (explains) {
    finding.advice = message->advice;
    finding.blames_host = message->blames_host && !finding.ranks.empty();
  }
  const std::string said =
      words.exception + " " + (witness->complaint ? witness->complaint->line.text : "");
  if (auto memory = describe_memory(said, words.memory))
    finding.evidence.push_back(std::move(*memory));
}

std::optional<std::string> note_scheduler(const AttemptRecord& attempt) {
  for (const RankState& rank : attempt.ranks) {
    if (rank.complains_of(Role::kScheduler))
      return fmt::format("{}.", rank.complaint->message->meaning);
  }
  return std::nullopt;
}

}  // namespace stepwatch::analysis
