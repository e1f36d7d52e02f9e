#include "importers/import.h"

#include "base/clock.h"
#include "base/error.h"
#include "importers/flight_dumps.h"
#include "importers/import_timings.h"
#include "importers/json_logs.h"
#include "importers/metric_tables.h"
#include "importers/staged_run.h"
#include "importers/tensorboard.h"

namespace stepwatch::importers {
namespace {

ImportResult import_dumps(const fs::path& folder, const fs::path& directory,
                          const std::string& project, const std::string& name) {
  const FlightDumps dumps = read_flight_dumps(folder);
  StagedRun run(directory, project, name, dumps.digest);
  const ImportResult result{dumps.by_rank.size(), 0, dumps.entries, run.is_already_imported()};
  if (result.already_there) return result;
  const int64_t now = unix_ns();
  for (const auto& [rank, dump] : dumps.by_rank) {
    journal::Header header = run.new_header();
    header.start_unix_ns = now;
    header.rank = rank;
    header.world_size = dumps.by_rank.rbegin()->first + 1;
    const std::string event = to_text({{"name", "flight_recorder"}, {"data", dump}});
    if (event.size() > journal::kMaxDocumentBytes)
      fail("{}: rank {}'s groups take over 1 MiB", folder.string(), rank);
    run.write_journal(header, [&](journal::Writer& writer) {
      writer.append_document(
          {journal::DocumentKind::kEvent, journal::kAboutWriter, journal::kAbsent, now}, event);
      writer.append(journal::RecordType::kEnd, journal::End{now, journal::Outcome::kTerminated});
    });
  }
  run.publish();
  return result;
}

std::vector<ImportResult> publish(MetricLogs logs, const ImportRequest& request) {
  std::vector<std::string> skipped;
  std::erase_if(logs, [&](const auto& entry) {
    for (const auto& [what, count] : entry.second.skipped())
      skipped.push_back(fmt::format("; skipped {}: {}", what, count));
    return entry.second.point_count() == 0;
  });
  if (logs.empty())
    fail("{}: there are no numbers to import{}", request.path.string(),
         fmt::join(std::span(skipped).first(std::min<size_t>(skipped.size(), 5)), ""));
  std::vector<ImportResult> results;
  std::vector<std::string> refusals;
  for (const auto& [suffix, log] : logs) {
    try {
      results.push_back(log.publish(request, logs.size() == 1 || suffix.empty()
                                                 ? request.name
                                                 : request.name + "/" + suffix));
    } catch (const Error& error) {
      refusals.emplace_back(error.what());
    }
  }
  if (refusals.empty()) return results;
  fail("{}{}", refusals[0],
       logs.size() == 1 ? ""
                        : fmt::format(" ({} of {} runs were refused; the others are imported)",
                                      refusals.size(), logs.size()));
}

MetricLogs read_log_file(const fs::path& file, const ImportRequest& request) {
  if (!is_json_log(file)) return read_metric_table(file, request);
  MetricLogs logs;
  logs[""] = read_json_log(file, request);
  return logs;
}

}  // namespace

std::vector<ImportResult> import_path(const ImportRequest& request) {
  const fs::path& path = request.path;
  const bool is_folder = fs::is_directory(path);
  if (const auto files = find_event_files(path); !files.empty())
    return publish(read_tensorboard(files, request), request);
  for (const char* name : {"trainer_state.json", "metrics.csv"}) {
    if (is_folder && fs::exists(path / name))
      return publish(read_log_file(path / name, request), request);
  }
  if (!is_folder && (is_json_log(path) || is_metric_table(path)))
    return publish(read_log_file(path, request), request);
  ImportResult result = is_folder
                            ? import_dumps(path, request.directory, request.project, request.name)
                            : import_timings(request);
  result.name = request.name;
  return {result};
}

}  // namespace stepwatch::importers
