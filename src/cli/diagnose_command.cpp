#include "base/text.h"
#include "cli/commands.h"
#include "cli/findings_text.h"
#include "cli/terminal.h"
#include "query/runs.h"

namespace stepwatch::cli {
namespace {

std::string verdict_of(const Json& diagnosis) {
  const Json& findings = diagnosis["findings"];
  if (findings.empty()) {
    return diagnosis["compared_ranks"].get<bool>()
               ? "No findings: no rank is at fault."
               : "No findings, but ranks could not be compared.";
  }
  const double slowdown = diagnosis["slowdown"];
  return slowdown < 1.005 ? counted(findings.size(), "finding") + "."
                          : fmt::format("{}. The run took {:.2f} times as long as it needed to.",
                                        counted(findings.size(), "finding"), slowdown);
}

}  // namespace

int diagnose_run(query::Runs& runs, const Arguments& arguments) {
  const Json diagnosis = runs.diagnosis(arguments.run, arguments.gpu_hour_price);
  if (arguments.json) {
    print_json(diagnosis);
    return 0;
  }
  print_heading(fmt::format(
      "{}/{}: {}, {} x {} timed", diagnosis["project"].get<std::string>(),
      diagnosis["run"].get<std::string>(), diagnosis["status"].get<std::string>(),
      counted(diagnosis["timed_ranks"], "rank"), counted(diagnosis["timed_steps"], "step")));
  print_line(verdict_of(diagnosis));
  for (const Json& finding : diagnosis["findings"]) {
    print_line();
    print_finding(finding, true);
  }
  print_goodput(diagnosis["goodput"]);
  if (!diagnosis["notes"].empty()) print_line();
  for (const Json& note : diagnosis["notes"]) print_wrapped("Note: ", note.get<std::string>());
  return 0;
}

}  // namespace stepwatch::cli
