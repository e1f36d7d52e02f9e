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
