#include "importers/tensorboard.h"

#include <algorithm>

#include "importers/event_file.h"

namespace stepwatch::importers {
namespace {

using Part = MetricLog::Part;

constexpr size_t kMaxFileBytes = size_t{64} << 30;

bool is_event_file(const fs::path& path) {
  const std::string name = path.filename();
  return name.find("tfevents") != std::string::npos && !name.starts_with('.') &&
         fs::is_regular_file(path);
}

void read_file(const File& file, MetricLog& log, const std::function<void(size_t)>& on_progress) {
  const int64_t modified = modified_unix_ns(file.path());
  log.parts.emplace_back();
  read_event_file(
      file, {.on_scalar =
                 [&](std::string_view tag, int64_t step, double wall_time, double value) {
                   ++log.rows;
                   log.add(log.parts.back(), tag, step, unix_ns_from(wall_time).value_or(modified),
                           value);
                 },
             .on_restart = [&](int64_t step) { log.parts.push_back({.supersedes_from = step}); },
             .on_skipped = [&](const std::string& what) { log.skip(what); },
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

}  // namespace

std::vector<fs::path> find_event_files(const fs::path& path) {
  if (!fs::is_directory(path))
    return is_event_file(path) ? std::vector{path} : std::vector<fs::path>();
  std::vector<fs::path> files;
  for (const auto& entry :
       fs::recursive_directory_iterator(path, fs::directory_options::skip_permission_denied)) {
    if (is_event_file(entry.path())) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

MetricLogs read_tensorboard(const std::vector<fs::path>& files, const ImportRequest& request) {
  uint64_t total = 0;
  for (const fs::path& path : files) total += open_input(path, kMaxFileBytes).size();
  MetricLogs logs;
  uint64_t done = 0;
  for (const fs::path& path : files) {
    const File file = open_input(path, kMaxFileBytes);
    const std::string folder = path.lexically_relative(request.path).parent_path();
    read_file(file, logs[folder],
              [&](size_t offset) { request.on_progress(done + offset, total); });
    done += file.size();
  }
  for (auto& [folder, log] : logs) arrange(log.parts);
  return logs;
}

}  // namespace stepwatch::importers
