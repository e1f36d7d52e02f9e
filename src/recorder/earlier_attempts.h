// What a rank can learn of its run's past from the journals that it can see.
#pragma once

#include <optional>

#include "recorder/run_setup.h"

namespace stepwatch::recorder {

// Whether this rank's latest earlier journal of the run says that it finished.
bool finished_before(const journal::Header& header, const fs::path& directory);

// The last step that rank 0 completed, in the latest attempt where it completed any. Ranks that ask
// before they finish their own first step get the same answer. Nothing after two seconds.
std::optional<int64_t> last_completed_step(const RunSetup& setup);

}  // namespace stepwatch::recorder
