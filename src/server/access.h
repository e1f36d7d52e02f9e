#pragma once

#include "server/http.h"
#include "server/settings.h"

namespace stepwatch::server {

enum class Right { kNone, kRead, kWrite };

// Who may ask. With tokens, whoever has one. Without, programs on this host, but no web page other
// than the server's own.
class Access {
 public:
  // Takes the tokens from STEPWATCH_TOKEN and STEPWATCH_READ_TOKEN. Throws Error.
  Access(const Settings& settings, bool listens_on_loopback);

  // Throws Refusal.
  void require(Right right, const Request& request) const;

 private:
  void check_host_and_origin(const Request& request) const;
  bool is_allowed(const std::string& host) const;

  std::vector<std::string> allowed_hosts_;
  std::string token_;
  std::string read_token_;
};

}  // namespace stepwatch::server
