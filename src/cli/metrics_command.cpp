#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "query/runs.h"

namespace stepwatch::cli {
namespace {

using query::Cell;
using query::RunView;
using query::SeriesReader;

constexpr size_t kRowsShown = 20;

void print_keys(store::Store& store, const RunView& run, bool hardware) {
  query::Table table{{"key", "last", "min", "max", "points", "lowest rank's curve"}, {}};
  size_t hardware_keys = 0;
  for (const std::string& key : store.keys(run.id)) {
    if (query::is_keyed_by_time(key) != hardware) {
      ++hardware_keys;
      continue;
    }
    const query::Summary summary = SeriesReader(store, run, key).summarize();
    if (const auto series = SeriesReader(store, run, key).next()) {
      table.rows.push_back({key, summary.last, query::real_cell(summary.min),
                            query::real_cell(summary.max), query::integer_cell(summary.count),
                            sparkline(series->values)});
    }
  }
  table.rows.empty() ? print_line("The run has no metrics yet.") : print_table(table);
  if (!hardware && hardware_keys > 0)
    print_line(fmt::format("The key system/ lists {} hardware series.", hardware_keys));
}

void print_each_rank(store::Store& store, const RunView& run, const std::string& key) {
  const query::Summary all = SeriesReader(store, run, key).summarize();
  query::Table table{{"rank", "host", "points", "last", "min", "max", "mean", "curve"}, {}};
  SeriesReader reader(store, run, key);
  while (const auto series = reader.next()) {
    double min = NAN;
    double max = NAN;
    double sum = 0;
    double numbers = 0;
    for (const double value : series->values) {
      if (std::isnan(value)) continue;
      min = std::fmin(min, value);
      max = std::fmax(max, value);
      sum += value;
      ++numbers;
    }
    // One scale for all ranks, so that they can be compared.
    table.rows.push_back(
        {query::integer_cell(series->rank), series->sources.back()->header.machine.host,
         query::integer_cell(series->size()), series->values.back(), query::real_cell(min),
         query::real_cell(max), query::real_cell(sum / numbers),
         std::isfinite(all.max - all.min) ? sparkline(series->values, all.min, all.max)
                                          : sparkline(series->values)});
  }
  print_table(table);
}

void print_across_ranks(query::Table table, const std::string& key) {
  const auto column = [&](std::string_view name) {
    return std::ranges::find(table.columns, name) - table.columns.begin();
  };
  print_heading(key);
  query::Table curves{{"", ""}, {}};
  for (const std::string name : {"max", "mean", "min"}) {
    std::vector<double> values;
    for (const query::Row& row : table.rows) {
      const auto* const value = std::get_if<double>(&row[column(name)]);
      values.push_back(value != nullptr && row[column("nans")] == Cell(int64_t{0}) ? *value : NAN);
    }
    curves.rows.push_back({name, sparkline(values)});
  }
  print_table(curves, "  ", false);
  print_line();

  const size_t count = table.rows.size();
  if (count > kRowsShown) {
    for (size_t i = 1; i < kRowsShown; ++i)
      table.rows[i] = table.rows[i * (count - 1) / (kRowsShown - 1)];
    table.rows.resize(kRowsShown);
  }
  for (query::Row& row : table.rows)
    row[column("time")] = format_time(std::get<double>(row[column("time")]));
  print_table(table);
  if (count > kRowsShown)
    print_line(fmt::format("{} of {} rows; --json has them all.", kRowsShown, count));
}

}  // namespace

int show_metrics(query::Runs& runs, const Arguments& arguments) {
  const std::string& run = arguments.run;
  if (const bool hardware = arguments.key == "system/";
      !arguments.key || (hardware && !arguments.json)) {
    arguments.json ? print_json(runs.summaries(run))
                   : runs.with_run(run, [&](auto& store, const RunView& view) {
                       print_keys(store, view, hardware);
                     });
  } else if (!arguments.all_ranks) {
    query::Table table = runs.across_ranks(run, *arguments.key);
    arguments.json ? print_json(table) : print_across_ranks(std::move(table), *arguments.key);
  } else if (arguments.json) {
    print_json(runs.points(run, *arguments.key));
  } else {
    runs.with_run(run, [&](store::Store& store, const RunView& view) {
      query::require_key(store, view, *arguments.key);
      print_each_rank(store, view, *arguments.key);
    });
  }
  return 0;
}

}  // namespace stepwatch::cli
