#include "query/engine_sql.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/text.h"
#include "query/engine_views.h"
#include "query/wire.h"
#include "store/clickhouse/cluster.h"

namespace stepwatch::query {
namespace {

using namespace store::clickhouse;

bool is_part_of_views(const std::string& name) {
  return std::ranges::any_of(all_views(), [&](const View& view) {
    return view.name == name || std::ranges::any_of(view.columns, [&](std::string_view column) {
             return column.starts_with(name + " ");
           });
  });
}

// The server says what it has, so that what a later version adds is refused too. Names are refused
// wherever they stand, which needs no parser.
void refuse_all_but_views(Cluster& cluster, const Tokens& tokens) {
  std::map<std::string, std::set<std::string>> names;
  RowReader row = cluster.catalog().select(
      fmt::format("SELECT 'database' AS kind, name FROM system.databases"
                  " UNION ALL SELECT 'function' AS kind, name FROM system.table_functions"
                  " UNION ALL SELECT 'table' AS kind, name FROM system.tables WHERE database = {}",
                  literal(cluster.database())));
  while (row.more()) {
    auto& of_kind = names[row.text()];
    of_kind.insert(lower(row.text()));
  }
  if (!tokens(0).is_any("select with from (")) throw Error(kOnlySelect);
  for (size_t i = 0; i < tokens.size(); ++i) {
    const Token& token = tokens[i];
    const std::string name = lower(token.value);
    const bool is_called = tokens(i + 1).is("(");
    if (token.is_any("insert into")) throw Error(kOnlySelect);
    if (token.is("settings") ||
        (token.is("format") && !is_called && tokens(i + 1).is_name() && i + 2 == tokens.size()))
      fail("SQL: SETTINGS and FORMAT are not allowed");
    if (tokens(i + 1).is(".") &&
        (token.kind == Token::Kind::kText ||
         (names["database"].contains(name) && !is_part_of_views(token.value))))
      fail("SQL: database '{}' cannot be read. {}", token.value, list_of_views());
    if (!token.is_name()) continue;
    if (names["table"].contains(name) && !is_part_of_views(token.value))
      fail("SQL: no such table: {}. {}", token.value, list_of_views());
    const bool reaches_out = names["function"].contains(name) || name.starts_with("dict") ||
                             name.starts_with("joinget") || name.starts_with("catboost") ||
                             token.is_any("hascolumnintable getserversetting getclienthttpheader");
    if (is_called && reaches_out && !token.is_any("values format numbers generate_series"))
      fail("SQL: {}() is not allowed. {}", token.value, list_of_views());
  }
}

std::map<std::string, std::string> settings_for(const Cluster& cluster, const Limits& limits) {
  std::map<std::string, std::string> settings{
      {"readonly", "1"},
      {"database", cluster.database()},
      {"join_use_nulls", "1"},
      {"join_default_strictness", "ALL"},
      {"cancel_http_readonly_queries_on_client_close", "1"},
      {"default_format", "JSONCompact"},
      {"output_format_json_quote_64bit_integers", "0"},
      {"output_format_json_quote_denormals", "1"},
      {"max_result_bytes", std::to_string(std::min<size_t>(limits.result_bytes, 512 << 20))}};
  if (!cluster.is_recent()) settings.erase("cancel_http_readonly_queries_on_client_close");
  if (limits.sql_memory_bytes != SIZE_MAX)
    settings["max_memory_usage"] = std::to_string(limits.sql_memory_bytes);
  if (std::isfinite(limits.sql_seconds))
    settings["max_execution_time"] = fmt::format("{:.0f}", std::ceil(limits.sql_seconds) + 1);
  return settings;
}

Cell cell_from(const Json& value, bool is_real) {
  if (!is_real || value.is_null()) return cell_of(value);
  return real_cell(value.is_number()
                       ? value.get<double>()
                       : parse_number<double>(value.get<std::string>()).value_or(NAN));
}

Table table_from_json(const std::string& text, const Limits& limits) {
  const Json reply = parse_json(text);
  if (!reply.contains("meta")) fail("SQL: ClickHouse's answer is not a table");
  check_row_count(reply["data"].size(), limits);
  std::vector<std::string> names;
  std::vector<bool> is_real;
  for (const Json& column : reply["meta"]) {
    const std::string type = column["type"];
    names.push_back(column["name"]);
    is_real.push_back(type.starts_with("Float") || type.starts_with("Nullable(Float"));
  }
  Table table{distinct_names(names), {}};
  for (const Json& values : reply["data"]) {
    Row& row = table.rows.emplace_back();
    for (size_t i = 0; i < names.size(); ++i) row.push_back(cell_from(values.at(i), is_real[i]));
  }
  return table;
}

}  // namespace

Table run_engine_sql(store::Store& store, const std::string& sql,
                     const std::vector<Cell>& parameters, const std::function<bool()>& interrupted,
                     const Limits& limits) {
  constexpr int kTooMuchMemory = 241;
  constexpr int kResultTooLarge = 396;
  Cluster& cluster = *store.engine();
  Tokens tokens(sql, parameters);
  refuse_all_but_views(cluster, tokens);
  Catalog catalog(store, interrupted);
  Statement statement = expand_views(catalog, std::move(tokens));
  statement.settings = settings_for(cluster, limits);
  statement.deadline = std::chrono::hours(1);
  statement.interrupted = interrupted;
  try {
    return table_from_json(cluster.catalog().run(statement), limits);
  } catch (const Refused& refusal) {
    if (refusal.code() == kTooMuchMemory && limits.sql_memory_bytes != SIZE_MAX)
      fail("SQL: the query needs more than {} MiB of memory", limits.sql_memory_bytes >> 20);
    if (refusal.code() == kResultTooLarge)
      fail("SQL: the result is too large; aggregate it, or add a LIMIT");
    fail("SQL: {}{}", refusal.what(),
         refusal.is_about_missing_table() ? " " + list_of_views() : "");
  }
}

}  // namespace stepwatch::query
