// Finds what a statement asks of each view, so that only that is worked out and read. ClickHouse
// checks every row again, so whatever is not understood here merely costs time.
#pragma once

#include <set>

#include "query/sql_tokens.h"
#include "query/view.h"

namespace stepwatch::query {

struct ViewUse {
  const View* view;
  size_t token;  // its name
  bool has_alias = false;
  // The values that `project`, the run's name and `key` can have, where the statement says.
  std::optional<std::set<std::string>> projects{};
  std::optional<std::set<std::string>> runs{};
  std::optional<std::set<std::string>> keys{};
  Request numbers{};  // only its rank and steps
};

std::vector<ViewUse> find_view_uses(const Tokens& tokens);

bool may_use_column(const Tokens& tokens, std::string_view column);

}  // namespace stepwatch::query
