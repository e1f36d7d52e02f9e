#include "store/clickhouse/address.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "net/http_client.h"

namespace stepwatch::store::clickhouse {
namespace {

[[noreturn]] void refuse(std::string_view reason) {
  fail(
      "the store's address {}; its form is "
      "clickhouse://HOST:PORT[,HOST:PORT...]/DATABASE?cluster=NAME",
      reason);
}

bool is_made_of(std::string_view text, std::string_view signs) {
  return !text.empty() && text.size() <= 255 && std::ranges::all_of(text, [&](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || signs.find(c) != signs.npos;
  });
}

void read_option(std::string_view option, Address& address) {
  const auto [given_name, encoded] = cut_at(option, '=');
  const std::string name = lower(given_name);
  const std::string value = net::percent_decode(encoded);
  if (name == "cluster") {
    if (!is_made_of(value, "_-."))
      refuse("has a cluster name with other than letters, digits and _-.");
    address.cluster = value;
  } else if (name == "secure") {
    const std::string word = lower(value);
    address.secure = word.empty() || word == "true" || word == "1";
    if (!address.secure && word != "false" && word != "0")
      refuse("needs secure=true or secure=false");
  } else if (name == "user") {
    address.user = value;
  } else if (name == "password") {
    address.password = value;
  } else {
    refuse("has an option other than cluster, secure, user and password");
  }
}

std::string with_port(std::string_view host, bool secure) {
  if (!is_made_of(host, "_-.:[]")) refuse("has something that is no host");
  const size_t colon = host.rfind(':');
  if (colon == host.npos || host.ends_with(']'))
    return fmt::format("{}:{}", host, secure ? 8443 : 8123);
  if (colon == 0 || parse_number<uint16_t>(host.substr(colon + 1)).value_or(0) == 0)
    refuse("has a host or a port that is not one");
  return std::string(host);
}

}  // namespace

Address parse_address(std::string_view text) {
  const size_t scheme_end = text.find("://");
  const std::string scheme = lower(text.substr(0, scheme_end));
  if (scheme_end == text.npos || (scheme != "clickhouse" && scheme != "clickhouses"))
    refuse("is neither `sqlite` nor a clickhouse:// address");
  Address address;
  address.secure = scheme == "clickhouses";
  auto [place, options] = cut_at(text.substr(scheme_end + 3), '?');
  if (const size_t at = place.rfind('@'); at != place.npos) {
    const auto [user, password] = cut_at(place.substr(0, at), ':');
    address.user = net::percent_decode(user);
    address.password = net::percent_decode(password);
    place.remove_prefix(at + 1);
  }
  for (const std::string_view option : split(options, "&")) read_option(option, address);
  auto [hosts, database] = cut_at(place, '/');
  if (database.ends_with('/')) database.remove_suffix(1);
  if (!database.empty()) address.database = database;
  if (!is_made_of(address.database, "_-"))
    refuse("has a database name with other than letters, digits and _-");
  for (const std::string_view host : split(hosts, ", "))
    address.hosts.push_back(with_port(host, address.secure));
  if (address.hosts.empty()) refuse("names no host");
  return address;
}

}  // namespace stepwatch::store::clickhouse
