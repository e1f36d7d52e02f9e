#pragma once

#include <cstdint>
#include <string>

namespace stepwatch::exporters {

struct TokenClaims {
  std::string account;
  std::string key_id;
  std::string audience;
  int64_t issued_unix_seconds;
  int64_t expires_unix_seconds;
};

// A JSON Web Token, signed with RS256. Throws if the key cannot sign.
std::string signed_token(const TokenClaims& claims, const std::string& private_key);

}  // namespace stepwatch::exporters
