#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace stepwatch {

bool is_server_address(std::string_view text);

// The argument, else STEPWATCH_SERVER, as a URL with a scheme and no final slash. Throws Error if
// it cannot be one.
std::optional<std::string> server_address(const std::optional<std::string>& argument);

}  // namespace stepwatch
