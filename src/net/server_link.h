#pragma once

#include <map>
#include <set>

#include "base/json.h"
#include "journal/pieces.h"
#include "net/http_client.h"

namespace stepwatch::net {

// The server understood, and asking again will not change its mind.
class Refused : public Error {
 public:
  using Error::Error;
};

// Calls a stepwatch server's API with STEPWATCH_TOKEN. Failures throw Error in the server's words.
class ServerLink {
 public:
  explicit ServerLink(std::string address) : address_(std::move(address)) {}

  const std::string& address() const { return address_; }

  Json call(const std::string& method, const std::string& route,
            const std::map<std::string, std::string>& parameters, const Json& body = {},
            const std::function<bool()>& interrupted = {});

  // As journal::receive, and returns once the pieces are on the server's disk.
  std::set<std::string> ship(const journal::Shipment& shipment);

 private:
  Json send(Call call);

  std::string address_;
  HttpClient client_;
};

}  // namespace stepwatch::net
