// Files that are built into the program.
#pragma once

#include "server/http.h"

namespace stepwatch::server {

bool is_dashboard_file(const std::string& path);
Response dashboard_file(const std::string& path, const Request& request);

Response openapi_file();

}  // namespace stepwatch::server
