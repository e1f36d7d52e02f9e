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

  void forget_token() { expires_ns_ = 0; }

 private:
  std::string sign_token() const;
  void fetch_token(const net::Call& call);

  Json file_;  // null for the instance's identity
  std::string token_;
  int64_t expires_ns_ = 0;
  net::HttpClient client_;
};

}  // namespace stepwatch::exporters
