#include "exporters/signed_token.h"

#include <jwt/jwt.hpp>

namespace stepwatch::exporters {

std::string signed_token(const TokenClaims& claims, const std::string& private_key) {
  jwt::jwt_object token{jwt::params::algorithm("RS256"), jwt::params::secret(private_key)};
  token.header().add_header("kid", claims.key_id);
  token.add_claim("iss", claims.account)
      .add_claim("sub", claims.account)
      .add_claim("aud", claims.audience);
  token.add_claim("iat", claims.issued_unix_seconds).add_claim("exp", claims.expires_unix_seconds);
  return token.signature();
}

}  // namespace stepwatch::exporters
