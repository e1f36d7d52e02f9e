#pragma once

#include "store/store.h"

namespace stepwatch::store {

// The embedded store. The queries of one `read` all see one state of it.
std::unique_ptr<Store> open_sqlite(fs::path directory, Store::AwaitIndex await_index);

}  // namespace stepwatch::store
