#include "exporters/spec.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "exporters/otlp_settings.h"
#include "net/url.h"
#include "schema/keys.h"

namespace stepwatch::exporters {
namespace {

// Each kind's options.
const std::map<std::string, std::string_view> kKinds{
    {"gcm", "keys ignore credentials location resource endpoint"},
    {"otlp", "keys ignore"},
    {"prometheus", "keys ignore"},
    {"slack", "kinds link"},
    {"webhook", "kinds link"}};

std::pair<std::string, std::string> name_and_value(std::string_view part) {
  const auto [name, value] = cut_at(part, '=');
  return {lower(name), std::string(value)};
}

bool is_http_url(const std::string& text) {
  const auto url = net::parse_url(text);
  return url && url->is_http();
}

void check_target(const Spec& spec) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '.' || c == ':';
  };
  if (spec.kind == "gcm") {
    if (spec.target.empty() || !std::ranges::all_of(spec.target, is_plain))
      fail("export: gcm takes a Google Cloud project's id, as in gcm=my-project");
    if (const auto endpoint = spec.option("endpoint"); endpoint && !is_http_url(*endpoint))
      fail("export: gcm's endpoint begins with http:// or https://");
    if (const auto type = spec.option("resource");
        type && type != "global" && type != "generic_task")
      fail("export: gcm's resource is generic_task or global");
  } else if (spec.kind == "prometheus") {
    if (!spec.target.empty())
      fail("export: prometheus takes no address; it reads the server's /metrics");
  } else if (!is_http_url(spec.target)) {
    fail("export: {0} takes a URL, as in {0}=https://host/path", spec.kind);
  }
}

Spec parse_spec(std::string_view word) {
  const std::vector<std::string_view> parts = split(word, ",");
  Spec spec;
  std::tie(spec.kind, spec.target) = name_and_value(parts.empty() ? "" : parts[0]);
  if (!kKinds.contains(spec.kind)) {
    fail(
        "export: '{}' is unknown; give gcm=PROJECT, otlp=URL, webhook=URL, slack=URL or prometheus",
        spec.kind.substr(0, spec.kind.find('/')));
  }
  const auto known = split(kKinds.at(spec.kind), " ");
  std::string name;
  for (const std::string_view part : std::span(parts).subspan(1)) {
    // A part with no name continues the list before it, as in keys=loss,lr
    const bool continues =
        part.find('=') == part.npos && (name == "keys" || name == "ignore" || name == "kinds");
    std::string value(part);
    if (!continues) std::tie(name, value) = name_and_value(part);
    if (std::ranges::count(known, name) == 0 || value.empty()) {
      fail("export: {} has the options {}, each as NAME=VALUE; in a URL, write a comma as %2C",
           spec.kind, fmt::join(known, ", "));
    }
    if (name == "keys" || name == "ignore") {
      (name == "keys" ? spec.keys : spec.ignore).push_back(value);
    } else {
      spec.options[name] = name == "kinds" ? spec.options[name] + " " + value : value;
    }
  }
  if (spec.kind == "otlp" && spec.target.empty()) spec.target = otlp_url_of_environment();
  check_target(spec);
  return spec;
}

}  // namespace

bool Spec::wants(std::string_view key) const {
  if (matches_any(ignore, key)) return false;
  if (key == schema::key::kStepTime) return true;
  if (!keys.empty()) return matches_any(keys, key);
  return schema::is_job_key(key);
}

std::optional<std::string> Spec::option(const std::string& name) const {
  return options.contains(name) ? std::optional(options.at(name)) : std::nullopt;
}

std::string Spec::label() const {
  const auto url = kind == "gcm" ? std::nullopt : net::parse_url(target);
  return fmt::format("{} {}", kind, url ? url->authority() : target);
}

std::vector<Spec> parse_specs(std::string_view text) {
  std::vector<Spec> specs;
  for (const std::string_view word : split(text, " \t\r\n")) {
    Spec spec = parse_spec(word);
    if (std::ranges::any_of(specs, [&](auto& other) {
          return other.kind == spec.kind && other.target == spec.target;
        }))
      fail("export: {} is given twice", spec.label());
    specs.push_back(std::move(spec));
  }
  return specs;
}

}  // namespace stepwatch::exporters
