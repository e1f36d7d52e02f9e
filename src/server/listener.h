#pragma once

#include <memory>

#include "server/http.h"
#include "server/settings.h"

namespace stepwatch::server {

// HTTP/1.1 and TLS, with the limits on connections, sizes and time.
class Listener {
 public:
  // Binds at once. Throws Error.
  explicit Listener(const Settings& settings);
  ~Listener();

  uint16_t port() const;
  bool is_loopback() const;

  // Returns at SIGINT or SIGTERM, while workers may still be calling the handler.
  void run(Handler& handler);

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace stepwatch::server
