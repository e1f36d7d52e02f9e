#pragma once

#include <functional>

#include "api/run_list.h"
#include "api/runs.h"
#include "ingest/relay.h"
#include "server/access.h"
#include "server/exports.h"
#include "server/indexer.h"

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
  struct Asked {
    const Request& request;
    const api::Parameters& parameters;
    const Json& body;
  };
  // Returns the fields of a JSON object, without its braces, so that warnings can be added.
  using Question = std::function<std::string(api::Runs&, const Asked&)>;

  void add_reading_routes();
  void add_question(const std::string& name, const char* method, Lane lane, Question question,
                    Right right = Right::kRead);
  Response ask(const std::string& name, const api::Parameters& parameters,
               const std::function<Response(api::Runs&)>& answer);
  std::string path_of(const Request& request) const;
  const Route& route_for(const Request& request) const;
  Response answer(const Request& request);
  Response metrics();
  Response store_shipment(const Request& request);
  std::string sql(api::Runs& runs, const Json& body, const Request& request) const;
  Response describe_store(const Request& request) const;
  std::string without_paths(std::string message) const;
  Response refusal(int status, const Request& request, const std::string& message) const;

  store::Location location_;
  Settings settings_;
  Access access_;
  Indexer indexer_;
  Exports exports_;
  ingest::Relay relay_;
  std::atomic<uint64_t> shipments_ = 0;
  std::atomic<uint64_t> shipments_stored_ = 0;
  std::atomic<uint64_t> bytes_stored_ = 0;
  api::RunList run_list_;
  std::map<std::string, Route> routes_;
  std::jthread retention_thread_;
};

}  // namespace stepwatch::server
