#include "model/shared_lines.h"

#include <algorithm>
#include <cctype>

namespace stepwatch::model {
namespace {

constexpr double kSameLineSeconds = 10;

// The length of the label of this rank, or of the time of day, with which the text begins.
size_t length_of_variable_part(std::string_view text, std::string_view label) {
  constexpr std::string_view kTime = "00:00:00";
  if (text.starts_with(label)) return label.size();
  const auto fits = [](char own, char form) {
    return form == '0' ? std::isdigit(static_cast<unsigned char>(own)) != 0 : own == form;
  };
  if (!std::ranges::equal(text.substr(0, kTime.size()), kTime, fits)) return 0;
  return std::min(text.find_first_not_of("0123456789.,", kTime.size()), text.size());
}

}  // namespace

SharedLines::Key SharedLines::key_of(const Line& line) {
  const std::string label = fmt::format("[rank{}]", line.rank);
  std::string text;
  for (std::string_view rest = line.text; !rest.empty();) {
    const size_t skipped = length_of_variable_part(rest, label);
    if (skipped == 0) text += rest.front();
    rest.remove_prefix(std::max<size_t>(skipped, 1));
  }
  return {line.attempt, line.stream, std::move(text)};
}

void SharedLines::add(Line line) {
  Alike& alike = alike_[key_of(line)];
  const auto last = alike.joined.find(line.rank);
  const auto candidates = std::ranges::subrange(
      last == alike.joined.end() ? alike.numbers.begin()
                                 : std::ranges::upper_bound(alike.numbers, last->second),
      alike.numbers.end());
  const auto match = std::ranges::find_if(candidates, [&](size_t number) {
    const Line& first = open_[number - taken_].line;
    return first.step == line.step || line.time - first.time < kSameLineSeconds;
  });
  const int rank = line.rank;
  if (match == candidates.end()) {
    alike.numbers.push_back(alike.joined[rank] = taken_ + open_.size());
    open_.push_back({std::move(line), {rank}});
  } else {
    std::vector<int>& ranks = open_[(alike.joined[rank] = *match) - taken_].ranks;
    ranks.insert(std::ranges::upper_bound(ranks, rank), rank);
  }
}

std::vector<SharedLine> SharedLines::take_until(double time) {
  std::vector<SharedLine> lines;
  for (; !open_.empty() && open_.front().line.time <= time; open_.pop_front(), ++taken_) {
    const auto alike = alike_.find(key_of(open_.front().line));
    alike->second.numbers.pop_front();
    if (alike->second.numbers.empty()) alike_.erase(alike);
    lines.push_back(std::move(open_.front()));
  }
  return lines;
}

}  // namespace stepwatch::model
