#pragma once

#include <optional>
#include <span>

#include "query/run_view.h"

namespace stepwatch::query {

Status status_of(const store::JournalEntry& journal, int64_t now_unix_ns);

// Of the `ranks` that did not finish, the one that the others followed.
std::optional<size_t> find_first_cause(const std::vector<Member>& members,
                                       std::span<const size_t> ranks);

}  // namespace stepwatch::query
