#include "api/reader.h"
#include "base/clock.h"
#include "base/server_address.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal.h"

namespace stepwatch::cli {

int list_runs(api::Reader& runs, const Arguments& arguments) {
  const std::string columns =
      arguments.json ? "*"
                     : "project, name, status, world_size AS ranks, attempts, step,"
                       " json_extract(metadata, '$." +
                           std::string(schema::metadata::kProgress) +
                           "') AS progress, started_at AS started, ended_at AS duration";
  Table table = runs.portable_sql("SELECT " + columns +
                                      " FROM runs WHERE ?1 IS NULL OR project = ?1"
                                      " ORDER BY started_at DESC",
                                  {arguments.project ? Cell(*arguments.project) : Cell()});
  if (table.rows.empty() && !is_server_address(runs.place()) && !fs::is_directory(runs.place())) {
    fail(
        "there is no run directory {}. Record a run with stepwatch.init(), or choose another "
        "directory with --dir or STEPWATCH_DIR",
        runs.place());
  }
  if (arguments.json) {
    print_json(table);
    return 0;
  }
  if (table.rows.empty()) {
    print_line(
        fmt::format("No runs in '{}'. Record one with stepwatch.init(), or choose another "
                    "directory with --dir or STEPWATCH_DIR.",
                    runs.place()));
    return 0;
  }
  for (Row& row : table.rows) {
    Cell& started = row[row.size() - 2];
    Cell& ended = row.back();
    const double start = std::get<double>(started);
    const double end =
        std::holds_alternative<double>(ended) ? std::get<double>(ended) : to_seconds(unix_ns());
    started = format_time(start);
    ended = format_duration(std::max(end - start, 0.0));
  }
  print_table(table);
  return 0;
}

}  // namespace stepwatch::cli
