#include "client/open.h"

#include "base/server_address.h"
#include "journal/layout.h"
#include "net/server_link.h"
#include "query/runs.h"
#include "query/wire.h"

namespace stepwatch::client {
namespace {

class RemoteRuns final : public query::Reader {
 public:
  explicit RemoteRuns(std::string address) : link_(std::move(address)) {}

  std::string place() const override { return link_.address(); }

  query::Table sql(const std::string& query, const std::vector<query::Cell>& parameters,
                   const std::function<bool()>& interrupted, query::Dialect dialect) override {
    Json values = Json::array();
    for (const query::Cell& cell : parameters) {
      const auto* const real = std::get_if<double>(&cell);
      values.push_back(real != nullptr && !std::isfinite(*real)
                           ? Json{{"number", json_number(*real)}}
                           : query::json_of(cell));
    }
    Json body{{"query", query}, {"parameters", values}};
    if (dialect == query::Dialect::kSqlite) body["dialect"] = "sqlite";
    return query::table_from(ask("POST", "sql", {}, body, interrupted));
  }

  Json report(const std::string& question, const query::Parameters& parameters) override {
    return ask("GET", question, parameters);
  }

  query::Table table(const std::string& question, const query::Parameters& parameters) override {
    return query::table_from(ask("GET", question, parameters));
  }

  query::History history(const std::string& run,
                         std::optional<std::vector<std::string>>& keys) override {
    const Json reply = ask("POST", "history", {}, {{"run", run}, {"keys", keys}});
    keys = reply.at("keys").get<std::vector<std::string>>();
    return query::history_from(reply);
  }

  Json check(const std::vector<std::string>& runs) override {
    return ask("POST", "check", {}, {{"runs", runs}});
  }

  std::vector<std::string> remove(const std::vector<std::string>& runs, bool force) override {
    return ask("POST", "remove", {}, {{"runs", runs}, {"force", force}}).at("removed");
  }

 private:
  Json ask(const std::string& method, const std::string& route, const query::Parameters& parameters,
           const Json& body = {}, const std::function<bool()>& interrupted = {}) {
    Json reply = link_.call(method, route, parameters, body, interrupted);
    for (const Json& warning : reply.value("warnings", Json::array())) warn(warning);
    reply.erase("warnings");
    return reply;
  }

  net::ServerLink link_;
};

}  // namespace

std::string choose_place(const std::optional<std::string>& directory,
                         const std::optional<std::string>& server) {
  if (directory && is_server_address(*directory) && !server) return *server_address(directory);
  const auto address = server || !directory ? server_address(server) : std::nullopt;
  return address.value_or(journal::run_directory(directory));
}

std::unique_ptr<query::Reader> open(const std::string& place,
                                    const std::optional<std::string>& store) {
  if (is_server_address(place)) return std::make_unique<RemoteRuns>(place);
  return std::make_unique<query::Runs>(store::Location{place, store::store_address(store)});
}

}  // namespace stepwatch::client
