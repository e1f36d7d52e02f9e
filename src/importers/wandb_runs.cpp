// The numbers of the fields are those in wandb's wandb_internal.proto.
#include "importers/wandb_runs.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "importers/protobuf.h"
#include "importers/times.h"
#include "importers/wandb_file.h"
#include "recorder/capture/line_cutter.h"
#include "schema/events.h"
#include "schema/labels.h"

namespace stepwatch::importers {
namespace {

constexpr size_t kMaxWandbBytes = size_t{64} << 30;
constexpr size_t kMaxDepth = 50;

enum Record : uint32_t {
  kHistory = 2,
  kSummary = 3,
  kOutput = 4,
  kConfig = 5,
  kStats = 7,
  kMetric = 12,
  kRawOutput = 13,
  kRun = 17,
  kExit = 18,
  kEnvironment = 26
};

std::optional<int64_t> time_in(pbf_reader timestamp) {
  return unix_ns_from(static_cast<double>(integer_in(timestamp, 1)) +
                      static_cast<double>(integer_in(timestamp, 2)) / 1e9);
}

// Newer releases may give a value of the history a type in place of JSON.
Json value_in(pbf_reader item, bool may_be_typed) {
  if (const std::string json = text_in(item, 16); !json.empty() || !may_be_typed)
    return parse_python_json(json);
  while (item.next()) {
    switch (item.tag_and_type()) {
      case tag_and_type(4U, Wire::varint):
        return item.get_uint64() != 0;
      case tag_and_type(5U, Wire::varint):
        return item.get_sint64();
      case tag_and_type(6U, Wire::fixed64):
        return json_number(item.get_double());
      case tag_and_type(7U, Wire::length_delimited):
        return valid_utf8(item.get_string());
      case tag_and_type(8U, Wire::length_delimited):
        return parse_python_json(item.get_string());
      default:
        item.skip();
    }
  }
  return {};
}

// Each item has a key, or a path of keys.
void add_items(pbf_reader items, Json& object, bool may_be_typed = false) {
  while (items.next(1, Wire::length_delimited)) {
    const pbf_reader item = items.get_message();
    std::vector<std::string> path = texts_in(item, 2);
    if (path.empty()) path = {text_in(item, 1)};
    if (path.size() > kMaxDepth) continue;
    Json* place = &object;
    for (const std::string& key : path)
      place = &(place->is_object() ? * place : * place = Json::object())[valid_utf8(key)];
    *place = value_in(item, may_be_typed);
  }
}

// Reads one file into a part of the log.
class AttemptReader {
 public:
  AttemptReader(const fs::path& path, MetricLog& log)
      : folder_(fs::absolute(path).parent_path() / "files"),
        log_(log),
        now_(modified_unix_ns(path)) {
    part_.attempt = static_cast<int>(log.parts.size());
    part_.outcome.reset();
  }

  void read(std::string_view bytes) try {
    for (pbf_reader record(bytes.data(), bytes.size()); record.next();) {
      const uint32_t kind = record.tag();
      record.wire_type() == Wire::length_delimited ? read(kind, record.get_message())
                                                   : record.skip();
    }
  } catch (const protozero::exception&) {
    log_.skip("damaged records");
  }

  void finish() {
    for (const journal::Stream stream : {journal::Stream::kStdout, journal::Stream::kStderr}) {
      if (auto text = cutter_of(stream).take_unfinished())
        part_.lines.push_back({stream, now_, std::move(*text)});
    }
    if (const Json about = parse_json(start_of(folder_ / "wandb-metadata.json", 1 << 20));
        about.is_object()) {
      std::vector<std::string> command{text_field(about, "program")};
      for (const Json& word : about.value("args", Json::array()))
        command.push_back(word.is_string() ? word.get<std::string>() : to_text(word));
      describe(std::move(command), text_field(about.value("git", Json()), "commit"),
               text_field(about, "gpu"));
    }
    Json own_summary = Json::object();
    for (const auto& [key, value] : summary_.items()) {
      if (!key.starts_with('_') && !logged_.contains(key)) own_summary[key] = value;
    }
    if (!own_summary.empty()) log_.keep_as_metadata("summary", own_summary);
    log_.config.erase("_wandb");
    part_.end_unix_ns = std::max(part_.end_unix_ns.value_or(0), now_);
    log_.parts.push_back(std::move(part_));
  }

 private:
  void read(uint32_t kind, pbf_reader record) {
    switch (kind) {
      case kHistory:
        return read_history(record);
      case kSummary:
        return add_items(record, summary_);
      case kOutput:
      case kRawOutput:
        return read_output(record);
      case kConfig:
        return add_items(record, log_.config);
      case kStats:
        return log_.skip("samples of wandb's system metrics");
      case kMetric:
        return read_definition(record);
      case kRun:
        return read_run(record);
      case kExit:
        return read_exit(record);
      case kEnvironment: {
        std::vector<std::string> command = texts_in(record, 5);
        command.insert(command.begin(), text_in(record, 6));
        return describe(std::move(command), text_in(message_in(record, 9), 2), text_in(record, 18));
      }
      default:
        return;
    }
  }

  void read_run(pbf_reader run) {
    const auto text = [&](uint32_t field) { return valid_utf8(text_in(run, field)); };
    log_.identity = text(1);
    log_.own_project = text(3);
    log_.own_name = text(8).empty() ? log_.identity : text(8);
    log_.keep_as_metadata("wandb/run_id", log_.identity);
    log_.labels = {{schema::label::kGroup, text(6).empty() ? text(12) : text(6)},  // or the sweep
                   {schema::label::kNote, text(9)},
                   {schema::label::kTags, texts_in(run, 10)}};
    add_items(message_in(run, 4), log_.config);
    part_.host = text(13);
    if (!part_.start_unix_ns) {
      part_.start_unix_ns = time_in(message_in(run, 17));
      now_ = part_.start_unix_ns.value_or(now_);
    }
  }

  void read_exit(pbf_reader exit) {
    constexpr int kInterrupted = 255;
    const auto code = static_cast<int>(integer_in(exit, 1));
    part_.exit_code = code;
    part_.outcome = code == 0              ? journal::Outcome::kFinished
                    : code == kInterrupted ? journal::Outcome::kTerminated
                                           : journal::Outcome::kFailed;
    const double seconds = std::max(static_cast<double>(integer_in(exit, 2)),
                                    static_cast<double>(integer_in(exit, 4)) / 1000);
    if (part_.start_unix_ns)
      part_.end_unix_ns = unix_ns_from(static_cast<double>(*part_.start_unix_ns) / 1e9 + seconds);
  }

  void read_definition(pbf_reader metric) {
    const pbf_reader summary = message_in(metric, 7);
    const int64_t goal = integer_in(metric, 8);
    const bool is_min = goal == 1 || integer_in(summary, 1) != 0;
    const bool is_max = goal == 2 || integer_in(summary, 2) != 0;
    if (const std::string key = valid_utf8(text_in(metric, 1)); !key.empty() && is_min != is_max)
      log_.definitions[key] = {{"best", is_min ? "min" : "max"}};
  }

  void read_history(pbf_reader history) {
    Json row = Json::object();
    add_items(history, row, /*may_be_typed=*/true);
    const double step = number_in(row["_step"]).value_or(NAN);
    step_ = std::abs(step) < 9e15 ? static_cast<int64_t>(step) : step_ + 1;
    now_ = unix_ns_from(number_in(row["_timestamp"]).value_or(0)).value_or(now_);
    for (const char* own : {"_step", "_timestamp", "_runtime", "_wandb"}) row.erase(own);
    ++log_.rows;
    for (const auto& [key, value] : row.items()) {
      logged_.insert(key);
      add_value(key, value);
    }
  }

  // wandb shows nested keys joined by dots.
  void add_value(const std::string& key, const Json& value) {
    if (!value.is_object()) {
      const auto number = number_in(value);
      return number ? log_.add(part_, key, step_, now_, *number)
                    : log_.add_fields(part_, {{key, value}}, step_, now_,
                                      fmt::format("step {}", step_));
    }
    const std::string type = text_field(value, "_type");
    if (type == "table-file" && add_table(key, text_field(value, "path"))) return;
    if (!type.empty())
      return log_.skip("values of the kind " + type.substr(0, 40), fmt::format("step {}", step_));
    for (const auto& [name, inner] : value.items())
      add_value(fmt::format("{}.{}", key, name), inner);
  }

  bool add_table(const std::string& name, const fs::path& path) {
    constexpr size_t kMaxTableBytes = 16 << 20;
    if (path.is_absolute() || std::ranges::count(path, fs::path("..")) > 0) return false;
    Json table = parse_python_json(start_of(folder_ / path, kMaxTableBytes));
    if (!table.is_object() || !table["columns"].is_array() || !table["data"].is_array())
      return false;
    part_.events.push_back({schema::event::kTable,
                            {{"name", name},
                             {"columns", table["columns"]},
                             {"rows", table["data"]},
                             {"omitted_rows", 0}},
                            step_,
                            now_});
    return true;
  }

  void read_output(pbf_reader output) {
    const auto stream =
        integer_in(output, 1) == 1 ? journal::Stream::kStdout : journal::Stream::kStderr;
    now_ = time_in(message_in(output, 2)).value_or(now_);
    const std::string text = text_in(output, 3);
    std::string_view bytes = text;
    while (auto line = cutter_of(stream).next_line(bytes))
      part_.lines.push_back({stream, now_, std::move(*line)});
  }

  recorder::LineCutter& cutter_of(journal::Stream stream) {
    return cutters_[stream == journal::Stream::kStdout ? 0 : 1];
  }

  void describe(std::vector<std::string> command, const std::string& commit,
                const std::string& gpu) {
    if (!command[0].empty()) log_.command = std::move(command);
    if (!commit.empty()) log_.facts["git_commit"] = commit;
    if (!gpu.empty()) log_.facts["gpu_model"] = gpu;
  }

  fs::path folder_;
  MetricLog& log_;
  MetricLog::Part part_;
  int64_t now_;
  int64_t step_ = -1;
  Json summary_ = Json::object();
  std::set<std::string> logged_;
  std::array<recorder::LineCutter, 2> cutters_;
};

MetricLogs read_wandb_run(const Files& files, const ImportRequest& request) {
  MetricLogs logs;
  MetricLog& log = logs[files[0].stem()];
  for (const fs::path& path : files) {
    // A process that died at once leaves an empty file.
    if (!start_of(path, kWandbMagic.size()).starts_with(kWandbMagic) &&
        (!log.parts.empty() || &path != &files.back())) {
      log.skip("files that cannot be read", path);
      continue;
    }
    const File file = open_input(path, kMaxWandbBytes);
    AttemptReader reader(path, log);
    read_wandb_file(
        file, {.on_record = [&](std::string_view record) { reader.read(record); },
               .on_skipped = [&](const std::string& what,
                                 size_t offset) { log.skip(what, fmt::format("byte {}", offset)); },
               .on_progress = [&](size_t offset) { request.on_progress(offset, file.size()); }});
    reader.finish();
  }
  if (log.is_empty()) fail("{}: it was cut off before its first record", files[0].string());
  return logs;
}

}  // namespace

Sources find_wandb_runs(const Files& files, const ImportRequest& request) {
  // Their folders' names have the date, after a word that says whether the run was online.
  std::map<fs::path, Files> by_name;
  for (const fs::path& file : files) {
    if (file.extension() == ".wandb") by_name[file.filename()].push_back(file);
  }
  Sources sources;
  for (auto& [name, attempts] : by_name) {
    std::ranges::stable_sort(attempts, {}, [](const fs::path& file) {
      const std::string folder = file.parent_path().filename();
      return folder.substr(std::min(folder.find("run-"), folder.size()));
    });
    sources.push_back({attempts[0], std::bind_front(read_wandb_run, attempts, std::cref(request))});
  }
  return sources;
}

}  // namespace stepwatch::importers
