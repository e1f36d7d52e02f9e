#pragma once

#include <memory>

#include "query/reader.h"

namespace stepwatch::client {

// The `server`, else the `directory`, else STEPWATCH_SERVER, else the default directory.
std::string choose_place(const std::optional<std::string>& directory,
                         const std::optional<std::string>& server);

std::unique_ptr<query::Reader> open(const std::string& place);

}  // namespace stepwatch::client
