#include <unistd.h>

#include <algorithm>
#include <future>
#include <set>

#include "base/clock.h"
#include "cli/commands.h"
#include "cli/findings_text.h"
#include "cli/screen.h"
#include "cli/terminal.h"
#include "query/reader.h"
#include "query/wire.h"

namespace stepwatch::cli {
namespace {

query::Parameters choose_run(query::Reader& runs, const std::string& given) {
  if (!given.empty()) return {{"run", given}};
  const query::Table newest = runs.portable_sql(
      "SELECT project, name FROM runs ORDER BY status = 'running' DESC, started_at DESC LIMIT 1");
  if (newest.rows.empty()) fail("there are no runs in {}", runs.place());
  return {{"project", std::get<std::string>(newest.rows[0][0])},
          {"run", std::get<std::string>(newest.rows[0][1])}};
}

double excess_of(const Json& rank) {
  const double peers = number_in(rank["peers_seconds"]).value_or(0);
  return peers > 0 ? number_in(rank["own_seconds"]).value_or(NAN) / peers - 1 : NAN;
}

query::Row row_of(const Json& rank) {
  const auto duration = [&](const char* field) {
    return rank[field].is_null() ? "" : format_duration(rank[field]);
  };
  const auto reading = [&](const char* key, double unit, const char* suffix) {
    const auto value = number_in(rank["hardware"].value(key, Json()));
    return value ? fmt::format("{:.{}f}{}", *value / unit, unit > 1 ? 2 : 0, suffix) : "";
  };
  constexpr double kGibibyte = 1 << 30;
  constexpr double kNoticeablyStill = 5;
  const bool is_running = rank["status"] == "running";
  std::string state = rank["phase"];
  if (!is_running || state.empty()) state = rank["status"];
  if (is_running && rank["quiet_seconds"] > kNoticeablyStill)
    state += " for " + duration("quiet_seconds");
  const double excess = excess_of(rank);
  return {query::cell_of(rank["rank"]),
          query::cell_of(rank["host"]),
          query::cell_of(rank["step"]),
          duration("step_seconds"),
          duration("own_seconds"),
          std::isnan(excess) ? "" : fmt::format("{:+}%", std::lround(100 * excess)),
          reading("gpu_percentage", 1, "%"),
          reading("gpu_memory_used_bytes", kGibibyte, " GiB"),
          reading("gpu_temperature_C", 1, " °C"),
          reading("process_cpu_percentage", 1, "%"),
          reading("process_memory_bytes", kGibibyte, " GiB"),
          state};
}

void drop_empty_columns(query::Table& table) {
  for (auto column = std::ssize(table.columns) - 1; column >= 0; --column) {
    if (std::ranges::any_of(table.rows, [&](auto& row) { return row[column] != query::Cell(""); }))
      continue;
    table.columns.erase(table.columns.begin() + column);
    for (query::Row& row : table.rows) row.erase(row.begin() + column);
  }
}

// Where not all fit, those that are blamed come first, and then the slowest.
void keep_most_notable(std::vector<Json>& ranks, const Json& findings, size_t most) {
  if (ranks.size() <= most) return;
  std::set<int> blamed;
  for (const Json& finding : findings) blamed.merge(finding["ranks"].get<std::set<int>>());
  std::ranges::stable_sort(ranks, std::greater{}, [&](const Json& rank) {
    return std::pair(blamed.contains(rank["rank"]), std::fmax(excess_of(rank), -1));
  });
  ranks.resize(most);
}

void print_view(const Json& diagnosis, std::vector<Json> ranks, size_t most_rows) {
  constexpr size_t kFindingsShown = 2;
  const Json& goodput = diagnosis["goodput"]["percent"];
  print_heading(fmt::format(
      "{}/{}: {}, {}{}", format_value(diagnosis["project"]), format_value(diagnosis["run"]),
      format_value(diagnosis["status"]), counted(ranks.size(), "rank"),
      goodput.is_null() ? "" : fmt::format(", goodput {:.0f}%", goodput.get<double>())));
  print_line(verdict_of(diagnosis));
  const Json& findings = diagnosis["findings"];
  for (size_t i = 0; i < std::min(findings.size(), kFindingsShown); ++i)
    print_wrapped(format_value(findings[i]["kind"]) + ": ",
                  findings[i]["summary"].get<std::string>());
  print_line();
  const size_t count = ranks.size();
  keep_most_notable(ranks, findings, most_rows);
  query::Table table{{"rank", "host", "step", "step time", "own work", "to peers", "GPU",
                      "GPU memory", "heat", "CPU", "memory", "now"},
                     {}};
  std::ranges::transform(ranks, std::back_inserter(table.rows), row_of);
  drop_empty_columns(table);
  print_table(table);
  if (count > ranks.size())
    print_line(fmt::format("The slowest {} of {} ranks; --once lists all.", ranks.size(), count));
}

}  // namespace

int show_top(query::Reader& runs, const Arguments& arguments) {
  constexpr size_t kOtherLines = 12;
  constexpr double kStaleSeconds = 10;
  const query::Parameters run = choose_run(runs, arguments.run);
  const auto fetch = [&] {
    return Json{{"diagnosis", runs.report("diagnosis", run)},
                {"ranks", runs.report("ranks", run)["ranks"]},
                {"silent_seconds", runs.report("pulse", run)["silent_seconds"]}};
  };
  Json view = fetch();
  const auto print = [&](size_t most_rows) {
    print_view(view["diagnosis"], view["ranks"], most_rows);
    if (view["silent_seconds"] > kStaleSeconds)
      print_line(fmt::format("Nothing has come from this run for {}.",
                             format_duration(view["silent_seconds"])));
  };
  if (arguments.json || arguments.once || !Screen::is_available()) {
    arguments.json ? print_json(view) : print(SIZE_MAX);
    return 0;
  }
  std::optional<Screen> screen(std::in_place);
  const auto show_for = [&](double seconds, const std::string& footer) {
    screen->draw([&] {
      print(std::max(Screen::height(), kOtherLines + 1) - kOtherLines);
      print_line();
      print_line(footer);
    });
    if (screen->wait(seconds)) return;
    screen.reset();
    ::_exit(0);  // without waiting for a server that does not answer
  };
  std::string footer = "q quits";
  for (double seconds_taken = 0;;) {
    show_for(std::clamp(2 * seconds_taken, 1.0, 10.0), footer);
    const int64_t start_ns = monotonic_ns();
    auto next = std::async(std::launch::async, fetch);
    while (next.wait_for(std::chrono::milliseconds(300)) != std::future_status::ready) {
      const double waited = to_seconds(monotonic_ns() - start_ns);
      show_for(0, waited < 3 ? footer : "Not up to date: no answer for " + format_duration(waited));
    }
    try {
      view = next.get();
      footer = "q quits";
    } catch (const Error& error) {
      footer = fmt::format("Not up to date: {}", error.what());
    }
    seconds_taken = to_seconds(monotonic_ns() - start_ns);
  }
}

}  // namespace stepwatch::cli
