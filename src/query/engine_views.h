// The views in ClickHouse. `metrics` and `all_metrics` become subqueries over its points. The
// others are small, and depend on the clock and on the diagnosis, so their rows are sent with the
// query.
#pragma once

#include "query/sql_tokens.h"
#include "query/view.h"
#include "store/clickhouse/host.h"

namespace stepwatch::query {

store::clickhouse::Statement expand_views(Catalog& catalog, Tokens tokens);

}  // namespace stepwatch::query
