#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace stepwatch::server {

struct Settings {
  std::string host = "127.0.0.1";
  uint16_t port = 7480;
  std::string certificate;
  std::string private_key;
  std::string prefix;
  std::vector<std::string> allowed_hosts;
  std::vector<std::string> exports;
  std::string retention;

  size_t max_connections = 4096;
  double idle_seconds = 30;
  double sql_seconds = 30;
  size_t sql_rows = 1'000'000;
  size_t sql_mib = 256;
};

}  // namespace stepwatch::server
