#include "agent/destination.h"

#include "base/server_address.h"

namespace stepwatch::agent {

Destination::Destination(std::string place) : place_(std::move(place)) {}

std::set<std::string> Destination::deliver(const journal::Shipment& shipment) {
  if (is_server_address(place_)) {
    if (!server_) server_.emplace(place_);
    return server_->ship(shipment);
  }
  // The spool keeps a segment until it is final. Before that, a sync serves only to get the bytes
  // off this node.
  if (!sync_) {
    sync_ = filesystem_of(place_) == Filesystem::kNetwork ? journal::Sync::kEverything
                                                          : journal::Sync::kFinalSegments;
  }
  return journal::receive(place_, shipment, *sync_);
}

}  // namespace stepwatch::agent
