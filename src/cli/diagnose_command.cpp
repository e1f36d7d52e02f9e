#include <algorithm>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/findings_text.h"
#include "cli/terminal.h"
#include "query/reader.h"

namespace stepwatch::cli {

int diagnose_run(query::Reader& runs, const Arguments& arguments) {
  query::Parameters parameters{{"run", arguments.run}};
  if (arguments.gpu_hour_price)
    parameters["gpu_hour_price"] = fmt::to_string(*arguments.gpu_hour_price);
  const Json diagnosis = runs.report("diagnosis", parameters);
  const bool fails = std::ranges::any_of(diagnosis["findings"], [&](const Json& finding) {
    return std::ranges::any_of(
        arguments.fail_on, [&](auto& kind) { return kind == "any" || finding["kind"] == kind; });
  });
  const int status = fails ? 3 : 0;
  if (arguments.json) {
    print_json(diagnosis);
    return status;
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
  return status;
}

}  // namespace stepwatch::cli
