// Logs in JSON.
#pragma once

#include "importers/metric_log.h"

namespace stepwatch::importers {

bool is_json_log(const fs::path& path);

// Hugging Face's trainer_state.json, a list of objects, or an object on each line.
MetricLogs read_json_log(const fs::path& path, const ImportRequest& request);

}  // namespace stepwatch::importers
