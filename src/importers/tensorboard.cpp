#include "importers/tensorboard.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "importers/event_file.h"
#include "importers/times.h"
#include "importers/trainer_folders.h"

namespace stepwatch::importers {
namespace {

using Part = MetricLog::Part;

constexpr size_t kMaxEventFileBytes = size_t{64} << 30;

bool is_event_file(const fs::path& path) {
  return path.filename().native().find("tfevents") != std::string::npos;
}

void read_file(const File& file, MetricLog& log, const std::function<void(size_t)>& on_progress) {
  const int64_t modified = modified_unix_ns(file.path());
  log.parts.emplace_back();
  read_event_file(
      file,
      {.on_scalar =
           [&](std::string_view tag, int64_t step, double wall_time, double value) {
             ++log.rows;
             log.add(log.parts.back(), tag, step, unix_ns_from(wall_time).value_or(modified),
                     value);
           },
       .on_restart = [&](int64_t step) { log.parts.push_back({.supersedes_from = step}); },
       .on_skipped = [&](const std::string& what) { log.skip(what, file.path().filename()); },
       .on_setting = [&](const std::string& name, const Json& value) { log.config[name] = value; },
       .on_progress = on_progress});
}

// Files that were written at the same time are ranks, and one that follows the others is a restart.
void arrange(std::vector<Part>& parts) {
  std::erase_if(parts, [](const Part& part) { return part.points.empty(); });
  std::ranges::stable_sort(parts, {}, [](const Part& part) { return part.points.front().unix_ns; });
  int attempt = 0;
  int rank = 0;
  int64_t busy_until = INT64_MIN;
  for (Part& part : parts) {
    const bool is_restart = part.points.front().unix_ns >= busy_until;
    part.attempt = attempt += is_restart ? 1 : 0;
    part.rank = rank = is_restart ? 0 : rank + 1;
    if (attempt == 1) part.supersedes_from.reset();
    busy_until = std::max(busy_until, part.points.back().unix_ns);
  }
}

// PyTorch's `add_hparams` writes into a folder of its own, which it names by the time.
void add_settings_from_below(const fs::path& folder, MetricLog& log) {
  for (const std::string& name : list_folder(folder)) {
    if (!unix_ns_from(parse_number<double>(name).value_or(0))) continue;
    for (const fs::path& path : files_under(folder / name)) {
      MetricLog below;
      try {
        if (is_event_file(path))
          read_file(open_input(path, kMaxEventFileBytes), below, [](size_t) {});
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
        // That folder is a run too, and the file is named when that is read.
      }
      log.config.update(below.config);
    }
  }
}

MetricLogs read_folder(const Files& files, const ImportRequest& request) {
  MetricLogs logs;
  MetricLog& log = logs[folder_within(request.path, files[0])];
  std::exception_ptr failure;
  for (const fs::path& path : files) {
    const size_t points_before = log.point_count();
    try {
      const File file = open_input(path, kMaxEventFileBytes);
      read_file(file, log,
                [&, size = file.size()](size_t offset) { request.on_progress(offset, size); });
    } catch (const std::runtime_error& error) {
      // A failure in the middle of a file is a limit, which the whole run has met.
      if (log.point_count() > points_before) throw;
      failure = std::current_exception();
      log.skip("files that cannot be read", error.what());
    }
  }
  if (failure && log.is_empty()) std::rethrow_exception(failure);
  arrange(log.parts);
  const fs::path folder = fs::absolute(files[0]).parent_path();
  add_hyperparameters(folder, log);
  add_settings_from_below(folder, log);
  return logs;
}

}  // namespace

Sources find_tensorboard_runs(const Files& files, const ImportRequest& request) {
  std::map<fs::path, Files> by_folder;
  for (const fs::path& file : files) {
    if (is_event_file(file)) by_folder[file.parent_path()].push_back(file);
  }
  Sources sources;
  for (const auto& [folder, of_run] : by_folder)
    sources.push_back({of_run[0], std::bind_front(read_folder, of_run, std::cref(request))});
  return sources;
}

}  // namespace stepwatch::importers
