#include "cli/findings_text.h"

#include <fmt/format.h>

#include "base/text.h"
#include "cli/terminal.h"

namespace stepwatch::cli {

void print_finding(const Json& finding, bool in_full) {
  print_wrapped(fmt::format("{}{}: ", in_full ? "" : "  ", finding["kind"].get<std::string>()),
                finding["summary"].get<std::string>());
  if (!in_full) return;
  if (const double lost = finding["lost_seconds"]; lost > 0) {
    const Json& since = finding["since_step"];
    print_wrapped("  Cost      ",
                  fmt::format("{} lost; the job took {:.2f} times as long{}.",
                              format_duration(lost), finding["slowdown"].get<double>(),
                              since.is_null() ? "" : " from step " + to_text(since) + " on"));
  }
  const char* lead = "  Evidence  ";
  for (const Json& sentence : finding["evidence"]) {
    print_wrapped(std::exchange(lead, "            "), sentence.get<std::string>());
  }
  print_wrapped("  Advice    ", finding["advice"].get<std::string>());
}

}  // namespace stepwatch::cli
