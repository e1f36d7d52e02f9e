#include "importers/json_logs.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "importers/columns.h"
#include "importers/times.h"

namespace stepwatch::importers {
namespace {

constexpr size_t kMaxJsonBytes = size_t{4} << 30;
constexpr size_t kMaxDocumentBytes = 256 << 20;
constexpr size_t kJsonChunkBytes = 1 << 20;

std::string_view content_of(std::string_view bytes) { return trim(without_byte_order_mark(bytes)); }

// wandb's own keys begin with an underscore, and the user's come before them.
std::optional<std::string> find_key(const Json& entry, std::span<const std::string_view> names) {
  std::optional<std::pair<size_t, std::string>> best;
  for (const auto& [key, value] : entry.items()) {
    const bool is_wandbs = key.starts_with('_');
    const size_t place =
        std::ranges::find(names, lower(key.substr(is_wandbs ? 1 : 0))) - names.begin();
    const std::pair candidate(place + (is_wandbs ? names.size() : 0), key);
    if (!value.is_null() && place < names.size() && (!best || candidate < *best)) best = candidate;
  }
  return best ? std::optional(best->second) : std::nullopt;
}

std::optional<std::string> find_key(const Json& entry, std::string_view name) {
  return find_key(entry, std::span(&name, 1));
}

// A line ends with LF, CR or both. `visit` returns whether to go on.
void for_each_line(const File& file, size_t most_bytes, const ImportRequest& request,
                   const std::function<bool(std::string_view, size_t number)>& visit) {
  size_t number = 0;
  bool follows_return = false;
  std::string pending;
  for (size_t at = 0, got = 1; got > 0; at += got) {
    size_t searched = pending.size();
    got = file.read_at(at, kJsonChunkBytes, pending);
    size_t start = 0;
    for (size_t end = 0; start < pending.size(); start = searched = end + 1) {
      end = std::find_if(pending.begin() + static_cast<ptrdiff_t>(searched), pending.end(),
                         [](char c) { return c == '\n' || c == '\r'; }) -
            pending.begin();
      if (end == pending.size() && got > 0) break;
      const bool completes_pair = std::exchange(follows_return, pending[end] == '\r') &&
                                  end == start && pending[end] == '\n';
      if (!completes_pair && !visit(std::string_view(pending).substr(start, end - start), ++number))
        return;
    }
    pending.erase(0, start);
    if (pending.size() > most_bytes)
      fail("{}: line {}: a line may have {} MiB at most", file.path().string(), number + 1,
           most_bytes >> 20);
    request.on_progress(at, file.size());
  }
}

class EntryReader {
 public:
  EntryReader(const File& file, const ImportRequest& request, const std::string& rank_key,
              RankEvidence& evidence)
      : path_(file.path()),
        modified_(modified_unix_ns(path_)),
        given_step_key_(request.step_column),
        rank_key_(lower(rank_key)),
        evidence_(evidence) {}

  bool has_entries() const { return !logs_.empty(); }
  MetricLog& any_log() { return logs_.empty() ? logs_[""] : logs_.begin()->second; }

  void add(Json entry, const std::string& place) {
    if (!entry.is_object()) fail("{}: {}: this is not a JSON object", path_, place);
    const auto run_key = find_key(entry, kRunNames);
    const bool names_run = run_key && entry[*run_key].is_string();
    MetricLog& log = logs_[names_run ? entry[*run_key].get<std::string>() : ""];
    if (names_run) entry.erase(*run_key);
    if (logs_.size() > kMaxRunsOfAFile) fail("{}: {}: a file may have 1,000 runs", path_, place);

    const auto step = take_step(entry, place, log);
    Rank& own = ranks_[{&log, take_rank(entry, step, log)}];
    own.has_steps |= step.has_value();
    own.step = step.value_or(own.has_steps ? own.step : own.step + 1);
    const int64_t time = take_time(entry).value_or(modified_);
    ++log.rows;
    log.add_fields(own.part, entry, own.step, time, place);
  }

  MetricLogs finish() {
    if (!given_step_key_.empty() &&
        std::ranges::none_of(ranks_, [](auto& one) { return one.second.has_steps; }))
      fail("{}: no entry has the key '{}'", path_, given_step_key_);
    for (auto& [owner, rank] : ranks_) {
      if (!rank.has_steps)
        owner.first->note(
            "There is no step, so the rows are numbered from 0. --step-column names one.");
      rank.part.rank = owner.second;
      if (!rank.part.points.empty()) owner.first->parts.push_back(std::move(rank.part));
    }
    return std::move(logs_);
  }

 private:
  // An entry without a step gets the step of the entry before. If no entry has a step, they are
  // counted instead.
  struct Rank {
    MetricLog::Part part;
    int64_t step = -1;
    bool has_steps = false;
  };

  static std::optional<double> number_or_digits(const Json& value) {
    return value.is_string() ? parse_number<double>(trim(value.get<std::string>()))
                             : number_in(value);
  }

  std::optional<int64_t> take_step(Json& entry, const std::string& place, MetricLog& log) const {
    // An epoch may be a fraction here, so it is no step.
    const auto key = given_step_key_.empty()
                         ? find_key(entry, std::span(kStepNames).first(std::size(kStepNames) - 1))
                     : entry.contains(given_step_key_) ? given_step_key_
                                                       : find_key(entry, lower(given_step_key_));
    if (!key) return std::nullopt;
    const auto number = number_or_digits(entry[*key]);
    if (!number || *number != std::floor(*number) || std::abs(*number) > 9e15)
      fail("{}: {}: {} {} is not a whole number in range", path_, place, *key,
           to_text(entry[*key]).substr(0, 60));
    entry.erase(*key);
    log.note(fmt::format("The step is the key '{}'.", *key));
    return static_cast<int64_t>(*number);
  }

  int take_rank(Json& entry, std::optional<int64_t> step, MetricLog& log) {
    const auto key = rank_key_.empty() ? std::nullopt : find_key(entry, rank_key_);
    if (!key) return 0;
    const int rank = evidence_.add(&log, step, number_or_digits(entry[*key]));
    entry.erase(*key);
    log.note(fmt::format("The rank is the key '{}'.", *key));
    return rank;
  }

  // A key such as "time" may be a duration, beside another that has the date.
  static std::optional<int64_t> take_time(Json& entry) {
    for (const std::string_view name : kTimeNames) {
      const auto key = find_key(entry, name);
      if (!key) continue;
      const Json& value = entry[*key];
      const auto number = number_or_digits(value);
      const auto time =
          number ? unix_ns_from(*number) : unix_ns_from(text_field(entry, key->c_str()));
      if (!time) continue;
      entry.erase(*key);
      return time;
    }
    return std::nullopt;
  }

  std::string path_;
  int64_t modified_;
  std::string given_step_key_;
  std::string rank_key_;
  RankEvidence& evidence_;
  MetricLogs logs_;
  std::map<std::pair<MetricLog*, int>, Rank> ranks_;
};

// Returns false, having read nothing, if the file is not one JSON value.
bool read_document(const File& file, EntryReader& reader) {
  const std::string path = file.path();
  if (file.size() > kMaxDocumentBytes)
    fail("{}: one JSON document may have 256 MiB at most; JSON Lines may be larger", path);
  std::string text;
  file.read_at(0, file.size(), text);
  Json document = parse_python_json(content_of(text));
  if (document.is_null()) return false;
  if (!document.is_array() &&
      !(document.contains("log_history") && document["log_history"].is_array()))
    fail(
        "{}: expected trainer_state.json with its 'log_history', a list of objects, or an object "
        "on each line",
        path);
  size_t number = 0;
  for (Json& entry : document.is_array() ? document : document["log_history"])
    reader.add(std::move(entry), fmt::format("entry {}", ++number));
  if (document.is_array()) return true;
  document.erase("log_history");
  for (const auto& [key, value] : document.items()) reader.any_log().keep_as_metadata(key, value);
  return true;
}

// People leave a comma after the object, or after its last value.
Json parse_line(std::string_view line) {
  if (line.ends_with(',')) line = trim(line.substr(0, line.size() - 1));
  const std::string_view inside = trim(line.substr(0, line.size() - (line.empty() ? 0 : 1)));
  if (!line.ends_with('}') || !inside.ends_with(',')) return parse_python_json(line);
  return parse_python_json(std::string(inside.substr(0, inside.size() - 1)) + "}");
}

void read_lines(const File& file, EntryReader& reader, const ImportRequest& request) {
  constexpr size_t kLongestQuote = 40;
  MetricLog before_entries;
  bool is_first = true;
  for_each_line(file, kMaxDocumentBytes, request, [&](std::string_view text, size_t number) {
    const std::string_view line = content_of(text);
    if (line.empty()) return true;
    Json entry = parse_line(line);
    if (std::exchange(is_first, false) && (!entry.is_object() || entry.contains("log_history")) &&
        read_document(file, reader))
      return false;
    const std::string place = fmt::format("line {}", number);
    if (entry.is_object() || (reader.has_entries() && !entry.is_null())) {
      reader.add(std::move(entry), place);
    } else if (line != "[" && line != "]") {
      (reader.has_entries() ? reader.any_log() : before_entries)
          .skip(line.starts_with('{') && !line.ends_with('}') ? "lines that are cut short"
                                                              : "lines that are not valid JSON",
                fmt::format("{}: '{}'", place, line.substr(0, kLongestQuote)));
    }
    return true;
  });
  if (!reader.has_entries() && !before_entries.skipped().empty())
    fail("{}: this is neither valid JSON nor JSON Lines; was it cut short?", file.path().string());
  for (const auto& [what, skipped] : before_entries.skipped()) {
    for (size_t i = 0; i < skipped.count; ++i)
      reader.any_log().skip(what, i < skipped.places.size() ? skipped.places[i] : "");
  }
}

}  // namespace

bool is_json_log(const fs::path& path) {
  if (!fs::is_regular_file(path)) return false;
  const std::string extension = lower(path.extension().string());
  if (extension == ".json" || extension == ".jsonl") return true;
  std::string start;
  open_input(path, SIZE_MAX).read_at(0, 4096, start);
  const std::string_view text = content_of(start);
  return text.starts_with('{') || (text.starts_with('[') && trim(text.substr(1)).starts_with('{'));
}

MetricLogs read_json_log(const fs::path& path, const ImportRequest& request) {
  const File file = open_input(path, kMaxJsonBytes);
  return read_with_or_without_ranks(path, request,
                                    [&](const std::string& rank_key, RankEvidence& evidence) {
                                      EntryReader reader(file, request, rank_key, evidence);
                                      read_lines(file, reader, request);
                                      return reader.finish();
                                    });
}

}  // namespace stepwatch::importers
