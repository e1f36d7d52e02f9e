#include "base/server_address.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace stepwatch {

bool is_server_address(std::string_view text) {
  const std::string start = lower(text.substr(0, 8));
  return start.starts_with("http://") || start.starts_with("https://");
}

std::optional<std::string> server_address(const std::optional<std::string>& argument) {
  const auto given = argument && !argument->empty() ? argument : environment("STEPWATCH_SERVER");
  if (!given) return std::nullopt;
  // What is copied from the browser ends in the page that it showed.
  std::string url(trim(std::string_view(*given).substr(0, given->find('#'))));
  if (url.find('@') != std::string::npos || url.find('?') != std::string::npos)
    fail("a server's address has no password or query in it; put its token in STEPWATCH_TOKEN");
  if (url.find("://") == std::string::npos) url.insert(0, "http://");
  url.erase(url.find_last_not_of('/') + 1);
  if (!is_server_address(url) || url.size() > 1024 ||
      std::ranges::any_of(url, [](unsigned char c) { return c <= ' '; })) {
    fail("'{}' is not a server's address, such as http://host:7480", given->substr(0, 100));
  }
  return url;
}

}  // namespace stepwatch
