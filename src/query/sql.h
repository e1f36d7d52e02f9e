#pragma once

#include <functional>
#include <string>

#include "query/limits.h"
#include "query/table.h"
#include "store/store.h"

namespace stepwatch::query {

// Runs one SELECT on a connection that has the views and nothing else: no file, and not the index.
// `interrupted` is polled, and stops the statement by returning true. Throws Error.
Table run_sql(store::Store& store, const std::string& sql, const std::vector<Cell>& parameters = {},
              const std::function<bool()>& interrupted = {}, const Limits& limits = {});

// What both dialects have in common.

inline constexpr const char* kOnlySelect = "SQL is read-only: only SELECT is allowed";
std::string list_of_views();
void check_row_count(size_t rows, const Limits& limits);

// JSON objects and data frames need distinct names.
std::vector<std::string> distinct_names(const std::vector<std::string>& given);

}  // namespace stepwatch::query
