#pragma once

#include "query/sql.h"

namespace stepwatch::query {

// As run_sql, but in the store's engine and its dialect. The statement can reach the views only.
Table run_engine_sql(store::Store& store, const std::string& sql,
                     const std::vector<Cell>& parameters, const std::function<bool()>& interrupted,
                     const Limits& limits);

}  // namespace stepwatch::query
