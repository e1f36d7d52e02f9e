// What can be asked about one run. Each is also a route of the server, under the same name.
#pragma once

#include <map>

#include "base/json.h"
#include "query/parameters.h"
#include "query/run_view.h"
#include "query/table.h"

namespace stepwatch::query {

template <typename Answer>
using Questions =
    std::map<std::string, Answer (*)(store::Store&, const RunView&, const Parameters&)>;

const Questions<Json>& reports();
const Questions<Table>& tables();

// The parameter `key`. Throws a NotFound that suggests the nearest keys.
std::string known_key(store::Store& store, const RunView& run, const Parameters& parameters);

}  // namespace stepwatch::query
