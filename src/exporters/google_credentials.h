#pragma once

#include "base/file.h"
#include "base/json.h"
#include "net/http_client.h"

namespace stepwatch::exporters {

// Access to Cloud Monitoring. For one thread at a time.
class GoogleCredentials {
 public:
  // `choice` is a file or "instance". Without it: GOOGLE_APPLICATION_CREDENTIALS, then gcloud's
  // file, and never the instance. Throws Error.
  GoogleCredentials(const std::optional<std::string>& choice, const fs::path& working_directory);

  // Throws Error if no token can be had now.
  std::vector<std::string> headers();

  void forget_token() { renew_at_ns_ = 0; }

 private:
  struct Token {
    std::string text;
    double seconds;  // for which it is good
  };

  // `source` is the content of a credentials file. The token is for `service`, a URL.
  Token token_from(const Json& source, std::string_view service);
  Token token_of_instance();
  Token token_of_external_account(const Json& source);
  std::string subject_token(const Json& place);
  Token impersonate(const Json& source, const Token& own);
  Token post_form(const std::string& url, const Json& fields, const Json& client);
  Json ask(const net::Call& call);
  static Token token_in(const Json& answer);

  Json file_;  // null for the instance's identity
  fs::path working_directory_;
  std::string token_;
  int64_t renew_at_ns_ = 0;
  net::HttpClient client_;
};

}  // namespace stepwatch::exporters
