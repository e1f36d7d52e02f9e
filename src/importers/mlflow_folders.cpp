// mlruns/<experiment>/<run>/ has meta.yaml, and a file for each key under metrics/, params/ and
// tags/.
#include "base/error.h"
#include "base/text.h"
#include "importers/mlflow.h"
#include "importers/times.h"
#include "importers/yaml_file.h"

namespace stepwatch::importers {
namespace {

constexpr size_t kMaxValueBytes = 1 << 20;
constexpr size_t kMaxMetricBytes = size_t{1} << 30;

// An id or a name that has only digits reads as a number.
std::string text_of(const Json& meta, const char* key) {
  const Json value = meta.value(key, Json());
  return value.is_string() ? value.get<std::string>() : value.is_null() ? "" : to_text(value);
}

std::map<std::string, std::string> read_values(const fs::path& folder) {
  std::map<std::string, std::string> values;
  for (const fs::path& file : files_under(folder))
    values[file.lexically_relative(folder)] = start_of(file, kMaxValueBytes);
  return values;
}

// Each line has a time in milliseconds, the value and, but for the oldest releases, the step.
void read_metric(const fs::path& file, const std::string& key, MetricLog& log) {
  const std::string text = read_whole(file, kMaxMetricBytes);
  size_t number = 0;
  for (const std::string_view line : split(text, "\r\n")) {
    ++number;
    const auto words = split(line, " ");
    const auto value = words.size() > 1 ? parse_number<double>(words[1]) : std::nullopt;
    const auto step = words.size() > 2 ? parse_number<int64_t>(words[2]) : 0;
    const bool is_torn = line.end() == std::string_view(text).end() && words.size() < 3;
    if (!value || !step || is_torn) {
      log.skip("lines that are damaged or cut short", fmt::format("{}, line {}", key, number));
      continue;
    }
    ++log.rows;
    MetricLog::Part& part = log.parts[0];
    const auto time = unix_ns_from(parse_number<double>(words[0]).value_or(0));
    log.add(part, key, *step, time.value_or(part.start_unix_ns.value_or(0)), *value);
  }
}

MetricLogs read_run_folder(const fs::path& meta_file) {
  constexpr std::array kStatuses{"", "RUNNING", "SCHEDULED", "FINISHED", "FAILED", "KILLED"};
  const Json meta = read_yaml_mapping(meta_file);
  if (text_of(meta, "lifecycle_stage") == "deleted") return {};
  const fs::path folder = fs::canonical(meta_file).parent_path();
  const fs::path of_experiment = folder.parent_path() / "meta.yaml";
  const auto status = parse_number<size_t>(text_of(meta, "status"));
  const MlflowRun run{.id = text_of(meta, meta.contains("run_id") ? "run_id" : "run_uuid"),
                      .name = text_of(meta, meta.contains("run_name") ? "run_name" : "name"),
                      .experiment = fs::exists(of_experiment)
                                        ? text_of(read_yaml_mapping(of_experiment), "name")
                                        : "",
                      .status = status && *status < kStatuses.size() ? kStatuses.at(*status)
                                                                     : text_of(meta, "status"),
                      .start_unix_ms = number_in(meta.value("start_time", Json())).value_or(0),
                      .end_unix_ms = number_in(meta.value("end_time", Json())).value_or(0),
                      .parameters = read_values(folder / "params"),
                      .tags = read_values(folder / "tags")};
  if (run.id.empty()) fail("{}: it has no run_id", meta_file.string());
  MetricLogs logs;
  MetricLog& log = logs[run.id] = begin_log(run);
  for (const fs::path& file : files_under(folder / "metrics"))
    read_metric(file, file.lexically_relative(folder / "metrics"), log);
  return logs;
}

}  // namespace

Sources find_runs_in_mlflow_folders(const Files& files) {
  constexpr size_t kLengthOfId = 32;
  Sources sources;
  for (const fs::path& file : files) {
    if (file.filename() != "meta.yaml") continue;
    // Experiments, datasets and models have such a file too. A run's may have been left empty.
    const std::string meta = "\n" + start_of(file, kMaxValueBytes);
    const bool is_of_run = meta == "\n"
                               ? file.parent_path().filename().native().size() == kLengthOfId
                               : meta.find("\nartifact_uri:") != std::string::npos;
    if (is_of_run) sources.push_back({file, std::bind_front(read_run_folder, file)});
  }
  return sources;
}

}  // namespace stepwatch::importers
