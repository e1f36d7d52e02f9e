#pragma once

#include <optional>

#include "journal/receiver.h"
#include "net/server_link.h"

namespace stepwatch::agent {

// A run directory, or a server's address. For one thread at a time.
class Destination {
 public:
  explicit Destination(std::string place);

  // As journal::receive.
  std::set<std::string> deliver(const journal::Shipment& shipment);

 private:
  std::string place_;
  std::optional<net::ServerLink> server_;
  std::optional<journal::Sync> sync_;
};

}  // namespace stepwatch::agent
