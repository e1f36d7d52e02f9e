#include "store/clickhouse/host.h"

#include <algorithm>

#include "base/text.h"

namespace stepwatch::store::clickhouse {
namespace {

// Without the wrapping, which differs between versions.
std::string reason_in(std::string_view body) {
  constexpr size_t kLongest = 500;
  constexpr std::string_view kBefore = "Exception: ";
  if (const size_t at = body.find(kBefore); at != body.npos)
    body.remove_prefix(at + kBefore.size());
  for (const char* after : {", e.what()", " (version "}) body = body.substr(0, body.find(after));
  return std::string(trim(body.substr(0, kLongest)));
}

[[noreturn]] void throw_failure(const std::string& host, const net::Reply& reply) {
  constexpr int kOfCredentials[] = {192, 193, 194, 195, 516};
  constexpr int kOfOutages[] = {32, 198, 202, 209, 210, 243, 252, 279};
  const std::string reason = reason_in(reply.body);
  const size_t mark = reply.body.find("Code: ");
  const int code = mark == std::string::npos ? 0 : std::atoi(&reply.body[mark + 6]);  // NOLINT
  if (reply.status == 401 || std::ranges::count(kOfCredentials, code) > 0)
    fail("ClickHouse at {} did not accept the user or the password", host);
  if (code == 0 && reply.status < 500)
    fail("{} is not ClickHouse's HTTP port: it answered {}", host, reply.status);
  if (code == 0 || std::ranges::count(kOfOutages, code) > 0)
    throw Unavailable(
        fmt::format("ClickHouse at {}, or one of its shards, is unavailable: {}", host, reason));
  throw Refused(code, fmt::format("ClickHouse at {}: {}", host, reason));
}

}  // namespace

Host::Host(const Address& address, const std::string& name)
    : name_(name),
      url_(fmt::format("http{}://{}/?", address.secure ? "s" : "", name)),
      // A failure must come as a status, and not at the end of a part of the answer.
      settings_{{"wait_end_of_query", "1"},
                {"buffer_size", "268435456"},
                {"skip_unavailable_shards", "0"},
                {"max_query_size", "8000000"},
                {"default_format", "RowBinary"}} {
  if (!address.user.empty() || !address.password.empty())
    headers_.push_back("X-ClickHouse-User: " + (address.user.empty() ? "default" : address.user));
  if (!address.password.empty()) headers_.push_back("X-ClickHouse-Key: " + address.password);
}

std::string Host::run(const Statement& statement) {
  net::Call call{.deadline = statement.deadline, .interrupted = statement.interrupted};
  std::map<std::string, std::string> parameters = statement.settings;
  if (statement.attachments.empty()) {
    call.body = statement.text;
  } else {
    call.form.push_back({"query", statement.text});
  }
  for (const Attachment& table : statement.attachments) {
    parameters[table.name + "_structure"] = table.structure;
    parameters[table.name + "_format"] = "RowBinary";
    call.form.push_back({table.name, table.rows, /*is_file=*/true});
  }
  return send(std::move(call), std::move(parameters));
}

void Host::insert(const std::string& table, const char* format, std::string rows) {
  if (rows.empty()) return;
  send({.body = std::move(rows), .deadline = std::chrono::seconds(120)},
       {{"query", fmt::format("INSERT INTO {} FORMAT {}", table, format)}});
}

std::string Host::send(net::Call call, std::map<std::string, std::string> parameters) {
  parameters.insert(settings_.begin(), settings_.end());
  call.method = "POST";
  call.headers = headers_;
  if (call.form.empty()) call.headers.emplace_back("Content-Type: application/octet-stream");
  call.url = url_;
  for (const auto& [name, value] : parameters)
    call.url += fmt::format("{}={}&", name, net::percent_encode(value));
  call.url.pop_back();
  net::Reply reply;
  try {
    reply = client_.send(call);
  } catch (const net::Unreachable& error) {
    throw Unavailable(fmt::format("ClickHouse at {} does not answer: {}", name_, error.what()));
  }
  if (!reply.ok()) throw_failure(name_, reply);
  return std::move(reply.body);
}

}  // namespace stepwatch::store::clickhouse
