#include "exporters/google_credentials.h"

#include "base/clock.h"
#include "base/text.h"
#include "exporters/signed_token.h"

namespace stepwatch::exporters {
namespace {

constexpr int64_t kTokenSeconds = 3600;
constexpr double kRenewEarlySeconds = 300;
constexpr std::string_view kMonitoring = "https://monitoring.googleapis.com/";
constexpr std::string_view kImpersonation = "https://iamcredentials.googleapis.com/";
constexpr const char* kImpersonationUrl = "service_account_impersonation_url";

fs::path gclouds_file() {
  const fs::path home = environment("HOME").value_or("/");
  return fs::path(environment("CLOUDSDK_CONFIG").value_or(home / ".config/gcloud")) /
         "application_default_credentials.json";
}

Json part_of(const Json& object, const char* name) {
  return object.contains(name) ? object[name] : Json();
}

// Google takes a token that the account has signed itself, with no exchange.
std::string sign(const Json& key, std::string_view service) try {
  const int64_t now = unix_ns() / kNanosPerSecond;
  return signed_token({text_field(key, "client_email"), text_field(key, "private_key_id"),
                       std::string(service), now, now + kTokenSeconds},
                      text_field(key, "private_key"));
} catch (const std::exception&) {
  fail("export: the service account's private_key cannot sign");
}

void check(const Json& source, const std::string& path) {
  const std::string type = text_field(source, "type");
  const auto require = [&](std::initializer_list<const char*> fields) {
    for (const char* field : fields) {
      if (text_field(source, field).empty()) fail("export: {} lacks {}", path, field);
    }
  };
  if (type == "service_account") {
    sign(source, kMonitoring);
  } else if (type == "authorized_user") {
    require({"refresh_token"});
  } else if (type == "external_account_authorized_user") {
    require({"refresh_token", "token_url"});
  } else if (type == "impersonated_service_account") {
    require({kImpersonationUrl});
    check(part_of(source, "source_credentials"), path);
  } else if (type == "external_account") {
    require({"audience", "subject_token_type"});
    const Json place = part_of(source, "credential_source");
    if (place.contains("environment_id") ||
        (text_field(place, "file") + text_field(place, "url")).empty()) {
      fail(
          "export: the external account in {} must take its token from a file or a URL; AWS's "
          "signatures, programs and certificates are not supported",
          path);
    }
  } else {
    fail(
        "export: {} is neither a service account's key nor the credentials of a user, or of an "
        "impersonated or external account",
        path);
  }
}

// The field, or Google's own address.
std::string url_in(const Json& source, const char* field, const char* standard) {
  const std::string url = text_field(source, field);
  return url.empty() ? standard : url;
}

}  // namespace

GoogleCredentials::GoogleCredentials(const std::optional<std::string>& choice,
                                     const fs::path& working_directory)
    : working_directory_(working_directory) {
  if (choice == "instance") return;
  const fs::path path =
      working_directory /
      choice.value_or(environment("GOOGLE_APPLICATION_CREDENTIALS").value_or(gclouds_file()));
  const auto text = read_small_file(path);
  if (!text) {
    fail(
        "export: cannot read {}; set GOOGLE_APPLICATION_CREDENTIALS, run `gcloud auth "
        "application-default login`, or on Google Cloud add ,credentials=instance",
        path.string());
  }
  file_ = parse_json(*text);
  check(file_, path.string());
}

std::vector<std::string> GoogleCredentials::headers() {
  if (unix_ns() >= renew_at_ns_) {
    const Token token = file_.is_null() ? token_of_instance() : token_from(file_, kMonitoring);
    const double seconds = std::clamp(token.seconds, 0.0, double{kTokenSeconds});
    token_ = token.text;
    renew_at_ns_ =
        unix_ns() +
        static_cast<int64_t>(std::max(seconds - kRenewEarlySeconds, seconds / 2)) * kNanosPerSecond;
  }
  std::vector<std::string> headers{"Authorization: Bearer " + token_};
  if (const std::string payer = text_field(file_, "quota_project_id"); !payer.empty())
    headers.push_back("x-goog-user-project: " + payer);
  return headers;
}

GoogleCredentials::Token GoogleCredentials::token_from(const Json& source,
                                                       std::string_view service) {
  const std::string type = text_field(source, "type");
  if (type == "service_account") return {sign(source, service), kTokenSeconds};
  if (type == "impersonated_service_account")
    return impersonate(source, token_from(source["source_credentials"], kImpersonation));
  if (type == "external_account") {
    const Token own = token_of_external_account(source);
    return text_field(source, kImpersonationUrl).empty() ? own : impersonate(source, own);
  }
  Json form{{"grant_type", "refresh_token"}, {"refresh_token", source["refresh_token"]}};
  if (type == "external_account_authorized_user")
    return post_form(source["token_url"], form, source);
  for (const char* field : {"client_id", "client_secret"}) form[field] = text_field(source, field);
  return post_form(url_in(source, "token_uri", "https://oauth2.googleapis.com/token"), form, {});
}

GoogleCredentials::Token GoogleCredentials::token_of_instance() {
  const std::string host = environment("GCE_METADATA_HOST").value_or("metadata.google.internal");
  return token_in(
      ask({.url = "http://" + host + "/computeMetadata/v1/instance/service-accounts/default/token",
           .headers = {"Metadata-Flavor: Google"}}));
}

// Another provider's token is exchanged for Google's, as in RFC 8693.
GoogleCredentials::Token GoogleCredentials::token_of_external_account(const Json& source) {
  Json form{{"grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"},
            {"audience", source["audience"]},
            {"scope", "https://www.googleapis.com/auth/cloud-platform"},
            {"requested_token_type", "urn:ietf:params:oauth:token-type:access_token"},
            {"subject_token", subject_token(source["credential_source"])},
            {"subject_token_type", source["subject_token_type"]}};
  const std::string payer = text_field(source, "workforce_pool_user_project");
  // Google's own clients encode this field twice.
  if (!payer.empty() && !source.contains("client_id"))
    form["options"] = net::percent_encode(to_text({{"userProject", payer}}));
  return post_form(url_in(source, "token_url", "https://sts.googleapis.com/v1/token"), form,
                   source);
}

// It is read anew each time, as the provider replaces it.
std::string GoogleCredentials::subject_token(const Json& place) {
  std::string content;
  if (const std::string file = text_field(place, "file"); !file.empty()) {
    content = read_small_file(working_directory_ / file).value_or("");
  } else {
    net::Call call{.url = text_field(place, "url")};
    const Json headers = part_of(place, "headers");
    for (const auto& [name, value] : headers.items())
      call.headers.push_back(name + ": " + text_field(headers, name.c_str()));
    if (net::Reply reply = client_.send(call); reply.ok()) content = std::move(reply.body);
  }
  const Json format = part_of(place, "format");
  if (text_field(format, "type") == "json") {
    content =
        text_field(parse_json(content), text_field(format, "subject_token_field_name").c_str());
  }
  if (trim(content).empty()) fail("the external account's credential_source gave no token");
  return std::string(trim(content));
}

GoogleCredentials::Token GoogleCredentials::impersonate(const Json& source, const Token& own) {
  Json request{{"scope", {"https://www.googleapis.com/auth/monitoring.write"}},
               {"lifetime", fmt::format("{}s", kTokenSeconds)}};
  if (part_of(source, "delegates").is_array()) request["delegates"] = source["delegates"];
  const Json answer = ask({"POST",
                           text_field(source, kImpersonationUrl),
                           {"Authorization: Bearer " + own.text, "Content-Type: application/json"},
                           to_text(request)});
  return {text_field(answer, "accessToken"), kTokenSeconds};
}

// If `client` has an id and a secret, they go in the Authorization header.
GoogleCredentials::Token GoogleCredentials::post_form(const std::string& url, const Json& fields,
                                                      const Json& client) {
  net::Call call{.method = "POST", .url = url};
  for (const auto& [name, value] : fields.items()) {
    call.body += fmt::format("{}{}={}", call.body.empty() ? "" : "&", name,
                             net::percent_encode(value.get<std::string>()));
  }
  if (const std::string id = text_field(client, "client_id"); !id.empty())
    call.login = id + ":" + text_field(client, "client_secret");
  return token_in(ask(call));
}

Json GoogleCredentials::ask(const net::Call& call) {
  const net::Reply reply = client_.send(call);
  Json answer = parse_json(reply.body);
  if (!reply.ok() ||
      (text_field(answer, "access_token") + text_field(answer, "accessToken")).empty()) {
    fail("no access token: HTTP {} {}{}", reply.status, text_field(answer, "error"),
         text_field(part_of(answer, "error"), "message"));
  }
  return answer;
}

GoogleCredentials::Token GoogleCredentials::token_in(const Json& answer) {
  return {text_field(answer, "access_token"),
          number_in(part_of(answer, "expires_in")).value_or(kTokenSeconds)};
}

}  // namespace stepwatch::exporters
