#pragma once

#include "analysis/run_record.h"
#include "query/run_view.h"

namespace stepwatch::query {

Status status_of(const Member& member, int64_t now_unix_ns);

// Where a rank is and how it ended, as far as its journal and its agent's death notice tell.
analysis::RankState state_of(const Member& member, int64_t now_unix_ns);

}  // namespace stepwatch::query
