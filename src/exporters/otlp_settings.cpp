#include "exporters/otlp_settings.h"

#include "base/text.h"

namespace stepwatch::exporters {
namespace {

constexpr std::string_view kForMetrics = "OTEL_EXPORTER_OTLP_METRICS_";
constexpr std::string_view kForAll = "OTEL_EXPORTER_OTLP_";

std::optional<std::string> variable(std::string_view prefix, std::string_view name) {
  return environment(std::string(prefix).append(name));
}

std::optional<std::string> setting(std::string_view name) {
  return variable(kForMetrics, name).or_else([&] { return variable(kForAll, name); });
}

std::string with_standard_path(std::string url) {
  return url.erase(url.find_last_not_of('/') + 1) + "/v1/metrics";
}

std::map<std::string, std::string> pairs_in(std::string_view list, std::string_view name) {
  std::map<std::string, std::string> pairs;
  for (const std::string_view pair : split(list, ",")) {
    if (!pair.contains('=')) fail("export: {} is NAME=VALUE,NAME=VALUE", name);
    const auto [key, value] = cut_at(pair, '=');
    pairs[net::percent_decode(trim(key))] = net::percent_decode(trim(value));
  }
  return pairs;
}

}  // namespace

std::string otlp_url_of_environment() {
  if (const auto url = variable(kForMetrics, "ENDPOINT")) return *url;
  return with_standard_path(variable(kForAll, "ENDPOINT").value_or("http://localhost:4318"));
}

OtlpSettings otlp_settings(const std::string& url) {
  OtlpSettings settings{.call = {"POST", url, {"Content-Type: application/x-protobuf"}},
                        .resource = pairs_in(environment("OTEL_RESOURCE_ATTRIBUTES").value_or(""),
                                             "OTEL_RESOURCE_ATTRIBUTES")};
  if (const auto service = environment("OTEL_SERVICE_NAME"))
    settings.resource["service.name"] = *service;
  settings.resource.try_emplace("service.name", "stepwatch");

  net::Call& call = settings.call;
  const bool is_from_environment = url == otlp_url_of_environment();
  if (!is_from_environment) {
    call.url.erase(url.find_last_not_of('/') + 1);
    if (net::parse_url(call.url).value_or(net::Url{}).path == "/")
      call.url = with_standard_path(url);
  }
  if (is_from_environment && lower(setting("PROTOCOL").value_or("")) == "grpc")
    fail("export: OTLP is sent over HTTP, not gRPC; name that port, as in otlp=http://host:4318");
  for (const auto& [name, value] :
       pairs_in(setting("HEADERS").value_or(""), "OTEL_EXPORTER_OTLP_HEADERS"))
    call.headers.push_back(name + ": " + value);
  const int milliseconds = parse_number<int>(setting("TIMEOUT").value_or("")).value_or(0);
  call.deadline = std::chrono::ceil<std::chrono::seconds>(
      std::chrono::milliseconds(milliseconds > 0 ? milliseconds : 10'000));
  call.certificates = {setting("CERTIFICATE").value_or(""),
                       setting("CLIENT_CERTIFICATE").value_or(""),
                       setting("CLIENT_KEY").value_or("")};
  return settings;
}

}  // namespace stepwatch::exporters
