// The environment variables that OpenTelemetry's specification gives every exporter.
#pragma once

#include <map>
#include <string>

#include "net/http_client.h"

namespace stepwatch::exporters {

// Where metrics go if the destination names no URL.
std::string otlp_url_of_environment();

struct OtlpSettings {
  net::Call call;  // with all but its body
  std::map<std::string, std::string> resource;
};

// Throws Error for a value that cannot be followed.
OtlpSettings otlp_settings(const std::string& url);

}  // namespace stepwatch::exporters
