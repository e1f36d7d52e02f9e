#include "exporters/google_credentials.h"

#include "base/clock.h"
#include "base/text.h"
#include "exporters/signed_token.h"

namespace stepwatch::exporters {
namespace {

constexpr int64_t kTokenSeconds = 3600;
constexpr int64_t kRenewEarlySeconds = 300;

fs::path gclouds_file() {
  const fs::path home = environment("HOME").value_or("/");
  return fs::path(environment("CLOUDSDK_CONFIG").value_or(home / ".config/gcloud")) /
         "application_default_credentials.json";
}

}  // namespace

GoogleCredentials::GoogleCredentials(const std::optional<std::string>& choice,
                                     const fs::path& working_directory) {
  if (choice == "instance") return;
  const fs::path path =
      working_directory /
      choice.value_or(environment("GOOGLE_APPLICATION_CREDENTIALS").value_or(gclouds_file()));
  const auto text = read_small_file(path);
  if (!text) {
    fail(
        "export: cannot read {}; set GOOGLE_APPLICATION_CREDENTIALS, run `gcloud auth "
        "application-default login`, "
        "or on Google Cloud add ,credentials=instance",
        path.string());
  }
  file_ = parse_json(*text);
  const std::string type = text_field(file_, "type");
  if (type == "service_account") {
    sign_token();
  } else if (type != "authorized_user" || text_field(file_, "refresh_token").empty()) {
    fail("export: {} is neither a service account's key nor a gcloud user's credentials",
         path.string());
  }
}

// Google takes a token that the account has signed itself, with no exchange.
std::string GoogleCredentials::sign_token() const try {
  const int64_t now = unix_ns() / kNanosPerSecond;
  return signed_token({text_field(file_, "client_email"), text_field(file_, "private_key_id"),
                       "https://monitoring.googleapis.com/", now, now + kTokenSeconds},
                      text_field(file_, "private_key"));
} catch (const std::exception&) {
  fail("export: the service account's private_key cannot sign");
}

void GoogleCredentials::fetch_token(const net::Call& call) {
  const net::Reply reply = client_.send(call);
  const Json answer = parse_json(reply.body);
  token_ = text_field(answer, "access_token");
  if (!reply.ok() || token_.empty())
    fail("no access token: HTTP {} {}", reply.status, text_field(answer, "error"));
  const double seconds = std::clamp(number_in(answer.value("expires_in", Json())).value_or(0), 0.0,
                                    1.0 * kTokenSeconds);
  expires_ns_ = unix_ns() + (static_cast<int64_t>(seconds) - kRenewEarlySeconds) * kNanosPerSecond;
}

std::vector<std::string> GoogleCredentials::headers() {
  if (unix_ns() < expires_ns_) {
    // The token is still good.
  } else if (file_.is_null()) {
    const std::string host = environment("GCE_METADATA_HOST").value_or("metadata.google.internal");
    fetch_token(
        {.url = "http://" + host + "/computeMetadata/v1/instance/service-accounts/default/token",
         .headers = {"Metadata-Flavor: Google"}});
  } else if (text_field(file_, "type") == "service_account") {
    token_ = sign_token();
    expires_ns_ = unix_ns() + (kTokenSeconds - kRenewEarlySeconds) * kNanosPerSecond;
  } else {
    std::string form = "grant_type=refresh_token";
    for (const char* field : {"client_id", "client_secret", "refresh_token"})
      form += fmt::format("&{}={}", field, net::percent_encode(text_field(file_, field)));
    const std::string url = text_field(file_, "token_uri");
    fetch_token({.method = "POST",
                 .url = url.empty() ? "https://oauth2.googleapis.com/token" : url,
                 .body = form});
  }
  std::vector<std::string> headers{"Authorization: Bearer " + token_};
  if (const std::string payer = text_field(file_, "quota_project_id"); !payer.empty())
    headers.push_back("x-goog-user-project: " + payer);
  return headers;
}

}  // namespace stepwatch::exporters
