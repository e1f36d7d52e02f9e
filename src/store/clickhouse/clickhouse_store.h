#pragma once

#include "store/store.h"

namespace stepwatch::store::clickhouse {

// The store on ClickHouse. Within one `read`, a live run may be seen to grow.
std::unique_ptr<Store> open(const Location& location, Store::AwaitIndex await_index);

}  // namespace stepwatch::store::clickhouse
