#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "net/url.h"

namespace stepwatch::net {

struct FormPart {
  std::string name;
  std::string_view content;
  bool is_file = false;
};

// Paths of PEM files. An empty one is not used.
struct Certificates {
  std::string authority{};
  std::string own{};
  std::string own_key{};
};

struct Call {
  std::string method = "GET";
  std::string url;
  std::vector<std::string> headers{};  // "Name: value"
  std::string body{};
  std::chrono::seconds deadline{30};
  std::function<bool()> interrupted{};
  std::vector<FormPart> form{};  // multipart, instead of a body
  std::string login{};           // "user:password", for HTTP's basic scheme
  Certificates certificates{};
};

struct Reply {
  long status = 0;
  std::string body;
  std::optional<double> retry_after_seconds;

  bool ok() const { return status / 100 == 2; }
};

// No whole reply came. The request may have been carried out all the same.
class Unreachable : public Error {
 public:
  using Error::Error;
};

// Keeps its connections between calls, and follows no redirect. For one thread at a time.
class HttpClient {
 public:
  HttpClient();

  Reply send(const Call& call);

 private:
  std::unique_ptr<void, void (*)(void*)> handle_;
};

}  // namespace stepwatch::net
