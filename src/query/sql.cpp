#include "query/sql.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "query/virtual_tables.h"
#include "store/sqlite/database.h"

namespace stepwatch::query {
namespace {

constexpr int kMaxValueBytes = 256 << 20;

int authorize(void* /*data*/, int action, const char* /*table*/, const char* function,
              const char* /*database*/, const char* /*trigger*/) {
  switch (action) {
    case SQLITE_SELECT:
    case SQLITE_READ:
    case SQLITE_RECURSIVE:
      return SQLITE_OK;
    case SQLITE_FUNCTION:
      return lower(function) == "load_extension" || lower(function) == "fts3_tokenizer"
                 ? SQLITE_DENY
                 : SQLITE_OK;
    default:
      return SQLITE_DENY;
  }
}

std::string columns_of_views_in(const std::string& sql) {
  const std::string text = lower(sql);
  const auto words = split(text, " \t\r\n,;()\"");
  std::string sentences;
  for (const View& view : all_views()) {
    if (std::ranges::find(words, view.name) == words.end()) continue;
    std::vector<std::string_view> names;
    for (const std::string_view column : view.columns) names.push_back(cut_at(column, ' ').first);
    sentences += fmt::format(". The view {} has {}", view.name, fmt::join(names, ", "));
  }
  return sentences;
}

std::string explain(sqlite3* connection, const std::string& sql) {
  const std::string message = sqlite3_errmsg(connection);
  if (sqlite3_errcode(connection) == SQLITE_AUTH || message.ends_with("may not be modified"))
    return kOnlySelect;
  if (message.starts_with("no such table"))
    return fmt::format("SQL: {}. {}", message, list_of_views());
  if (message.starts_with("no such column")) return "SQL: " + message + columns_of_views_in(sql);
  return "SQL: " + message;
}

store::StatementPointer prepare_one(sqlite3* connection, const std::string& sql) {
  store::StatementPointer statement(nullptr, sqlite3_finalize);
  if (sql.find('\0') != std::string::npos) fail("SQL: the query holds a NUL character");
  for (const char* rest = sql.c_str(); *rest != '\0';) {
    sqlite3_stmt* prepared = nullptr;
    if (sqlite3_prepare_v2(connection, rest, -1, &prepared, &rest) != SQLITE_OK) {
      throw Error(explain(connection, sql));
    }
    store::StatementPointer next(prepared, sqlite3_finalize);
    if (next && statement) fail("SQL: give one statement at a time");
    if (next) statement = std::move(next);
  }
  if (!statement) fail("SQL: the query is empty");
  if (sqlite3_stmt_readonly(statement.get()) == 0) throw Error(kOnlySelect);
  return statement;
}

std::vector<std::string> column_names(sqlite3_stmt* statement) {
  std::vector<std::string> names;
  for (int i = 0; i < sqlite3_column_count(statement); ++i)
    names.emplace_back(sqlite3_column_name(statement, i));
  return distinct_names(names);
}

Cell cell_at(sqlite3_stmt* statement, int column) {
  const int type = sqlite3_column_type(statement, column);
  if (type == SQLITE_NULL) return {};
  if (type == SQLITE_INTEGER) return integer_cell(sqlite3_column_int64(statement, column));
  if (type == SQLITE_FLOAT) return sqlite3_column_double(statement, column);
  const auto* const data =
      static_cast<const unsigned char*>(sqlite3_column_blob(statement, column));
  const auto* const end = data + sqlite3_column_bytes(statement, column);
  return type == SQLITE_TEXT ? std::string(data, end)
                             : fmt::format("{:02x}", fmt::join(data, end, ""));
}

void bind(store::Query& query, int count, const std::vector<Cell>& parameters) {
  if (count != std::ssize(parameters)) {
    fail("SQL: the query takes {}, and got {}", counted(count, "parameter"), parameters.size());
  }
  for (int i = 0; i < count; ++i) {
    if (const auto* integer = std::get_if<int64_t>(&parameters[i])) query.bind(i + 1, *integer);
    if (const auto* real = std::get_if<double>(&parameters[i])) query.bind(i + 1, *real);
    if (const auto* text = std::get_if<std::string>(&parameters[i])) query.bind(i + 1, *text);
  }
}

Table execute(store::Store& store, const std::string& sql, const std::vector<Cell>& parameters,
              const std::function<bool()>& interrupted, const Limits& limits) {
  constexpr int kInstructionsBetweenPolls = 1000;
  SqlContext context{Catalog(store, interrupted)};
  store::Database database(":memory:");
  sqlite3* const connection = database.handle();
  register_views(connection, context);
  // A virtual table declares itself on first use, which the authorizer would take for a write.
  database.execute_script("SELECT * FROM json_each('[]'), json_tree('[]')");
  for (const View& view : all_views()) {
    database.execute_script(fmt::format("SELECT 1 FROM {} WHERE 0", view.name).c_str());
  }
  sqlite3_limit(connection, SQLITE_LIMIT_ATTACHED, 0);
  sqlite3_limit(connection, SQLITE_LIMIT_LENGTH, kMaxValueBytes);
  sqlite3_db_config(connection, SQLITE_DBCONFIG_DEFENSIVE, 1, nullptr);
  // Otherwise a misspelt "column" is silently a string.
  sqlite3_db_config(connection, SQLITE_DBCONFIG_DQS_DML, 0, nullptr);
  sqlite3_set_authorizer(connection, authorize, nullptr);
  // An aggregate that has run out of memory says so only at its end.
  std::function<bool()> poll = [&] { return SqlMemoryCap::was_reached() || interrupted(); };
  if (interrupted) {
    sqlite3_progress_handler(
        connection, kInstructionsBetweenPolls,
        [](void* data) { return (*static_cast<std::function<bool()>*>(data))() ? 1 : 0; }, &poll);
  }

  const store::StatementPointer statement = prepare_one(connection, sql);
  store::Query query(database, statement.get());
  bind(query, sqlite3_bind_parameter_count(statement.get()), parameters);
  Table table{column_names(statement.get()), {}};
  size_t bytes = 0;
  int result = SQLITE_OK;
  while ((result = sqlite3_step(statement.get())) == SQLITE_ROW) {
    Row& row = table.rows.emplace_back();
    row.reserve(table.columns.size());
    for (int i = 0; i < std::ssize(table.columns); ++i) {
      const auto* const text =
          std::get_if<std::string>(&row.emplace_back(cell_at(statement.get(), i)));
      bytes += sizeof(Cell) + (text != nullptr ? text->size() : 0);
    }
    bytes += 2 * sizeof(Row);
    check_row_count(table.rows.size(), limits);
    if (bytes > limits.result_bytes) {
      fail("SQL: the result is larger than {} MiB; aggregate it, or add a LIMIT",
           limits.result_bytes >> 20);
    }
  }
  if (context.failure) std::rethrow_exception(context.failure);
  if (result != SQLITE_DONE) throw Error(explain(connection, sql));
  return table;
}

}  // namespace

std::string list_of_views() {
  std::vector<std::string_view> names;
  for (const View& view : all_views()) names.emplace_back(view.name);
  return fmt::format("The views are {}", fmt::join(names, ", "));
}

void check_row_count(size_t rows, const Limits& limits) {
  if (rows > limits.rows)
    fail("SQL: the result has more than {} rows; aggregate it, or add a LIMIT", limits.rows);
}

std::vector<std::string> distinct_names(const std::vector<std::string>& given) {
  std::vector<std::string> names;
  std::set<std::string> taken;
  for (const std::string& wanted : given) {
    std::string name = wanted;
    for (int copy = 2; !taken.insert(name).second; ++copy)
      name = fmt::format("{}_{}", wanted, copy);
    names.push_back(name);
  }
  return names;
}

Table run_sql(store::Store& store, const std::string& sql, const std::vector<Cell>& parameters,
              const std::function<bool()>& interrupted, const Limits& limits) try {
  const SqlMemoryCap cap(limits.sql_memory_bytes);
  return execute(store, sql, parameters, interrupted, limits);
} catch (const Error&) {
  if (!SqlMemoryCap::was_reached()) throw;
  fail("SQL: the query needs more than {} MiB of memory", limits.sql_memory_bytes >> 20);
}

}  // namespace stepwatch::query
