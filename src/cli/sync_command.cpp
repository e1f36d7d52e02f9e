#include "agent/shipper.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "query/runs.h"
#include "recorder/run_setup.h"

namespace stepwatch::cli {

int sync_spool(query::Runs& /*runs*/, const Arguments& arguments) {
  const auto given = arguments.spool ? arguments.spool : environment("STEPWATCH_SPOOL");
  const fs::path spool = given ? fs::path(*given) : recorder::default_spool().value_or("");
  const agent::SyncResult result = agent::sync_spool(spool, arguments.dir);
  if (arguments.json) {
    print_json(Json{{"spool", spool.string()},
                    {"journals", result.journals},
                    {"still_written", result.still_written},
                    {"bytes", result.bytes},
                    {"failures", result.failures}});
  } else {
    for (const std::string& failure : result.failures) print_line("Not shipped: " + failure);
    print_line(
        fmt::format("Shipped {} ({}) from {}.{}", counted(result.journals, "journal"),
                    counted(result.bytes, "byte"), spool.string(),
                    result.still_written > 0
                        ? fmt::format(" {} may still grow, and stay there.", result.still_written)
                        : ""));
  }
  return result.failures.empty() ? 0 : 1;
}

}  // namespace stepwatch::cli
