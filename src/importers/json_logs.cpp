#include "importers/json_logs.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "journal/header.h"

namespace stepwatch::importers {
namespace {

constexpr size_t kMaxFileBytes = size_t{4} << 30;
constexpr size_t kMaxDocumentBytes = 256 << 20;
constexpr size_t kChunkBytes = 1 << 20;

std::string_view content_of(std::string_view bytes) {
  return trim(bytes.substr(bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0));
}

// wandb begins its own keys with an underscore.
std::optional<std::string> find_key(const Json& entry, std::span<const std::string_view> names) {
  for (const std::string_view name : names) {
    for (const auto& [key, value] : entry.items()) {
      if (!value.is_null() && lower(key.substr(key.starts_with('_') ? 1 : 0)) == name) return key;
    }
  }
  return std::nullopt;
}

class EntryReader {
 public:
  explicit EntryReader(const File& file) : path_(file.path()), modified_(modified_unix_ns(file)) {}

  void add(Json entry, std::string_view unit, size_t place) {
    if (!entry.is_object()) fail("{}: {} {}: this is not a JSON object", path_, unit, place);
    const auto take_whole = [&](std::span<const std::string_view> names,
                                double most) -> std::optional<int64_t> {
      const auto key = find_key(entry, names);
      if (!key) return std::nullopt;
      const Json& value = entry[*key];
      const auto number = value.is_string() ? parse_number<double>(trim(value.get<std::string>()))
                                            : number_in(value);
      if (!number || *number != std::floor(*number) || std::abs(*number) > most)
        fail("{}: {} {}: {} {} is not a whole number in range", path_, unit, place, *key,
             to_text(value).substr(0, 60));
      entry.erase(*key);
      return static_cast<int64_t>(*number);
    };
    const int64_t rank =
        take_whole(std::array<std::string_view, 1>{"rank"}, journal::kMaxWorldSize - 1).value_or(0);
    if (rank < 0) fail("{}: {} {}: rank {} is negative", path_, unit, place, rank);
    Rank& own = ranks_[static_cast<int>(rank)];
    const auto step = take_whole(kStepNames, 9e15);
    own.has_steps |= step.has_value();
    own.step = step.value_or(own.has_steps ? own.step : own.step + 1);

    const auto time_key = find_key(entry, kTimeNames);
    const auto time =
        time_key ? unix_ns_from(number_in(entry[*time_key]).value_or(0)) : std::nullopt;
    if (time) entry.erase(*time_key);
    ++log.rows;
    log.add_fields(own.part, entry, std::max(own.step, own.has_steps ? own.step : 0),
                   time.value_or(modified_));
  }

  MetricLog finish() {
    for (auto& [number, rank] : ranks_) {
      rank.part.rank = number;
      if (!rank.part.points.empty()) log.parts.push_back(std::move(rank.part));
    }
    return std::move(log);
  }

  MetricLog log;

 private:
  // An entry without a step has that of the one before or, if none has any, its own number.
  struct Rank {
    MetricLog::Part part;
    int64_t step = -1;
    bool has_steps = false;
  };

  std::string path_;
  int64_t modified_;
  std::map<int, Rank> ranks_;
};

void read_document(const File& file, EntryReader& reader) {
  const std::string path = file.path();
  if (file.size() > kMaxDocumentBytes)
    fail("{}: one JSON document may have 256 MiB at most; JSON Lines may be larger", path);
  std::string text;
  file.read_at(0, file.size(), text);
  Json document = parse_python_json(content_of(text));
  if (document.is_null())
    fail("{}: this is neither valid JSON nor JSON Lines; was it cut short?", path);
  if (!document.is_array() && !document.value("log_history", Json()).is_array())
    fail(
        "{}: expected trainer_state.json with its 'log_history', a list of objects, or an object "
        "on each line",
        path);
  size_t place = 0;
  for (Json& entry : document.is_array() ? document : document["log_history"])
    reader.add(std::move(entry), "entry", ++place);
  if (document.is_array()) return;
  document.erase("log_history");
  for (const auto& [key, value] : document.items()) reader.log.keep_as_metadata(key, value);
}

// Returns false, having read nothing, if the first line is not an entry.
bool read_lines(const File& file, EntryReader& reader, const ImportRequest& request) {
  size_t number = 0;
  std::string pending;
  for (size_t at = 0, got = 1; got > 0; at += got) {
    size_t searched = pending.size();
    got = file.read_at(at, kChunkBytes, pending);
    size_t start = 0;
    for (size_t end = 0; start < pending.size(); start = searched = end + 1) {
      end = pending.find('\n', searched);
      const bool is_cut = end == std::string::npos;
      if (is_cut && got > 0) break;
      end = std::min(end, pending.size());
      ++number;
      const std::string_view line =
          content_of(std::string_view(pending).substr(start, end - start));
      if (line.empty()) continue;
      Json entry = parse_python_json(line);
      if (reader.log.rows == 0 && (!entry.is_object() || entry.contains("log_history")))
        return false;
      entry.is_null() && is_cut ? reader.log.skip("last lines that were cut short")
                                : reader.add(std::move(entry), "line", number);
    }
    pending.erase(0, start);
    if (pending.size() > kMaxDocumentBytes)
      fail("{}: line {}: a line may have 256 MiB at most", file.path().string(), number + 1);
    request.on_progress(at, file.size());
  }
  return true;
}

}  // namespace

bool is_json_log(const fs::path& path) {
  if (!fs::is_regular_file(path)) return false;
  const std::string extension = lower(path.extension().string());
  if (extension == ".json" || extension == ".jsonl") return true;
  std::string start;
  open_log(path, SIZE_MAX).read_at(0, 4096, start);
  const std::string_view text = content_of(start);
  return text.starts_with('{') || (text.starts_with('[') && trim(text.substr(1)).starts_with('{'));
}

MetricLog read_json_log(const fs::path& path, const ImportRequest& request) {
  const File file = open_log(path, kMaxFileBytes);
  EntryReader reader(file);
  if (!read_lines(file, reader, request)) read_document(file, reader);
  return reader.finish();
}

}  // namespace stepwatch::importers
