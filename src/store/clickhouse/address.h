#pragma once

#include <string>
#include <vector>

namespace stepwatch::store::clickhouse {

// clickhouse://[USER[:PASSWORD]@]HOST[:PORT][,...][/DATABASE][?cluster=NAME&secure=true]
struct Address {
  std::vector<std::string> hosts;  // each with its port
  std::string database = "stepwatch";
  std::string cluster;
  std::string user;
  std::string password;
  bool secure = false;
};

// Throws Error, whose message never repeats a password.
Address parse_address(std::string_view text);

}  // namespace stepwatch::store::clickhouse
