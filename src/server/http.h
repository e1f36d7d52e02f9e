// Requests and responses, apart from sockets.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/json.h"

namespace stepwatch::server {

struct Request {
  std::string method;
  std::string path;
  std::string query;
  std::map<std::string, std::string> headers{};  // by lower-cased name
  std::string body{};
  // Whether the client has closed its connection. It costs a system call.
  std::function<bool()> client_has_left = [] { return false; };

  std::string header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
  }
};

struct Response {
  int status = 200;
  std::string body{};
  std::string type = "application/json";
  std::map<std::string, std::string> headers{};
};

// A request that is not carried out. It becomes `{"error": message}`.
class Refusal : public Error {
 public:
  Refusal(int status, const std::string& message) : Error(message), status_(status) {}

  Response response() const {
    Response response{status_, to_text({{"error", what()}})};
    if (status_ == 401) response.headers["WWW-Authenticate"] = "Bearer";
    if (status_ == 503) response.headers["Retry-After"] = "1";
    return response;
  }

 private:
  int status_;
};

// The kinds of request. Each has threads and a queue of its own, so that none holds up another.
// Instant ones are answered on the thread that serves the sockets.
enum class Lane { kInstant, kIngest, kRead, kSql };

class Handler {
 public:
  struct Admission {
    Lane lane;
    size_t max_body_bytes;
    // Requests with one subject never take all of a lane's threads, so that those about a large run
    // leave room for the others.
    std::string subject{};
  };

  virtual ~Handler() = default;

  // Sees a request before its body is read, and must be quick. Throws Refusal.
  virtual Admission admit(const Request& head) const = 0;

  // Called on many threads at once. A failure is a response too.
  virtual Response respond(const Request& request) = 0;
};

}  // namespace stepwatch::server
