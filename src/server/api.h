#pragma once

#include <functional>

#include "query/run_list.h"
#include "query/runs.h"
#include "server/access.h"
#include "server/exports.h"
#include "server/indexer.h"
#include "server/relay.h"

namespace stepwatch::server {

// Every route. docs/openapi.json describes them.
class Api final : public Handler {
 public:
  Api(const store::Location& location, Settings settings, Access access);

  Admission admit(const Request& head) const override;
  Response respond(const Request& request) override;

  void stop() { exports_.stop(); }

 private:
  struct Route {
    std::string method;
    Right right;
    Admission admission;
    std::function<Response(const Request&)> answer;
  };
  // Returns the fields of a JSON object.
  using Question =
      std::function<std::string(query::Runs&, const query::Parameters&, const Json& body)>;

  void add_reading_routes();
  void add_question(const std::string& name, const char* method, Lane lane, Question question,
                    Right right = Right::kRead);
  std::string path_of(const Request& request) const;
  const Route& route_for(const Request& request) const;
  Response metrics();
  Response ingest(const Request& request);
  std::string sql(query::Runs& runs, const Json& body) const;

  store::Location location_;
  Settings settings_;
  Access access_;
  Indexer indexer_;
  Exports exports_;
  Relay relay_;
  std::atomic<uint64_t> shipments_ = 0;
  std::atomic<uint64_t> shipments_stored_ = 0;
  std::atomic<uint64_t> bytes_stored_ = 0;
  query::RunList run_list_;
  std::map<std::string, Route> routes_;
  std::jthread retainer_;
};

}  // namespace stepwatch::server
