#include "cli/findings_text.h"

#include <fmt/format.h>

#include "base/text.h"
#include "cli/terminal.h"

namespace stepwatch::cli {

namespace {

std::string format_cost(const Json& cost) {
  const auto rounded = [](double amount) {
    return amount < 100 ? fmt::format("{:.3g}", amount) : fmt::format("{:.0f}", amount);
  };
  const std::string hours = rounded(cost["lost_gpu_hours"]) + " GPU-hours";
  return cost.contains("lost_money")
             ? fmt::format("{} worth {:.2f}", hours, cost["lost_money"].get<double>())
             : hours;
}

}  // namespace

void print_goodput(const Json& goodput) {
  if (goodput["percent"].is_null()) return;
  Json seconds = goodput["seconds"];
  seconds.erase("other");
  seconds.update(goodput["other_seconds"]);
  std::vector<std::pair<double, std::string>> classes;
  for (const auto& [name, value] : seconds.items()) {
    if (value >= 0.001)
      classes.emplace_back(value, fmt::format("{}", fmt::join(split(name, "_"), " ")));
  }
  std::ranges::sort(classes, std::greater{});
  std::vector<std::string> parts;
  for (const auto& [value, name] : classes) parts.push_back(name + " " + format_duration(value));
  print_line();
  print_wrapped("Goodput: ",
                fmt::format("{:.1f}% ({}). Not productive: {}.", goodput["percent"].get<double>(),
                            fmt::join(parts, ", "), format_cost(goodput)));
}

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

void print_finding(const Json& finding, bool in_full) {
  print_wrapped(fmt::format("{}{}: ", in_full ? "" : "  ", finding["kind"].get<std::string>()),
                finding["summary"].get<std::string>());
  if (!in_full) return;
  if (const double lost = finding["lost_seconds"]; lost > 0) {
    const double slowdown = finding["slowdown"];
    print_wrapped(
        "  Cost      ",
        fmt::format(
            "{} lost, or {}{}.", format_duration(lost), format_cost(finding),
            slowdown < 1.005 ? "" : fmt::format("; {:.2f} times as long as without it", slowdown)));
  }
  const char* lead = "  Evidence  ";
  for (const Json& sentence : finding["evidence"]) {
    print_wrapped(std::exchange(lead, "            "), sentence.get<std::string>());
  }
  print_wrapped("  Advice    ", finding["advice"].get<std::string>());
}

}  // namespace stepwatch::cli
