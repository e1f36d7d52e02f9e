#include "server/api.h"

#include <unistd.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <boost/algorithm/string/replace.hpp>

#include "api/answer_json.h"
#include "api/questions.h"
#include "api/wire.h"
#include "base/clock.h"
#include "base/log.h"
#include "ingest/receiver.h"
#include "journal/layout.h"
#include "net/url.h"
#include "schema/labels.h"
#include "server/assets.h"
#include "server/retention_thread.h"

namespace stepwatch::server {
namespace {

constexpr size_t kMaxShipmentBytes = 16 << 20;
constexpr size_t kMaxUpdateBytes = 4 << 20;
constexpr size_t kMaxQuestionBytes = 1 << 20;
constexpr size_t kMaxHistoryPoints = 5'000'000;
constexpr double kMaxIndexingSeconds = 60;

api::Parameters parameters_of(std::string query) {
  std::ranges::replace(query, '+', ' ');
  api::Parameters parameters;
  for (auto& [name, value] : net::parse_query(query)) parameters[name] = std::move(value);
  return parameters;
}

api::RunName run_in(const api::Parameters& parameters) {
  return {parameters.required("run"), parameters.text("project")};
}

std::string fields_of(const Json& object) {
  const std::string text = to_text(object);
  return text.substr(1, text.size() - 2);
}

std::string decompressed(const Request& request) {
  const std::string encoding = lower(request.header("content-encoding"));
  if (encoding.empty() || encoding == "identity") return request.body;
  if (encoding != "zstd") throw Refusal(415, "a shipment is plain, or has Content-Encoding: zstd");
  const auto declared = ZSTD_getFrameContentSize(request.body.data(), request.body.size());
  const Refusal too_large(
      413,
      fmt::format("a shipment may have {} bytes at most, once decompressed", kMaxShipmentBytes));
  if (declared == ZSTD_CONTENTSIZE_ERROR) fail("the body is not zstd");
  if (declared != ZSTD_CONTENTSIZE_UNKNOWN && declared > kMaxShipmentBytes)
    throw Refusal(too_large);
  std::string plain(std::min<size_t>(declared, kMaxShipmentBytes), '\0');
  const size_t size =
      ZSTD_decompress(plain.data(), plain.size(), request.body.data(), request.body.size());
  if (ZSTD_getErrorCode(size) == ZSTD_error_dstSize_tooSmall) throw Refusal(too_large);
  if (ZSTD_isError(size) != 0) fail("the body is not zstd: {}", ZSTD_getErrorName(size));
  plain.resize(size);
  return plain;
}

}  // namespace

Api::Api(const store::Location& location, Settings settings, Access access)
    : location_(location),
      settings_(std::move(settings)),
      access_(std::move(access)),
      indexer_(location),
      exports_(location, settings_.exports, indexer_),
      relay_(location.directory),
      retention_thread_(start_retention_thread(location, settings_.retention, indexer_)) {
  routes_["/healthz"] = {"GET", Right::kNone, {Lane::kInstant, 0}, [](const Request&) {
                           return Response{200, R"({"status":"ok"})"};
                         }};
  routes_["/api/v1/openapi.json"] = {
      "GET", Right::kRead, {Lane::kInstant, 0}, [](const Request&) { return openapi_file(); }};
  routes_["/api/v1/store"] = {
      "GET", Right::kRead, {Lane::kInstant, 0}, [this](const Request& request) {
        return describe_store(request);
      }};
  routes_["/api/v1/ingest"] = {
      "POST", Right::kWrite, {Lane::kIngest, kMaxShipmentBytes}, [this](const Request& request) {
        return store_shipment(request);
      }};
  routes_["/graphql"] = {
      "POST", Right::kWrite, {Lane::kIngest, kMaxUpdateBytes}, [this](const Request& request) {
        ingest::Relay::Reply reply = relay_.respond(request.body);
        return Response{reply.http_status, std::move(reply.body)};
      }};
  routes_["/metrics"] = {
      "GET", Right::kRead, {Lane::kRead, 0}, [this](const Request&) { return metrics(); }};
  add_reading_routes();
}

void Api::add_reading_routes() {
  using api::Runs;
  for (const auto& question : api::reports()) {
    add_question(question.first, "GET", Lane::kRead,
                 [name = question.first](Runs& runs, const Asked& asked) {
                   return fields_of(runs.report(name, asked.parameters));
                 });
  }
  for (const auto& question : api::tables()) {
    add_question(question.first, "GET", Lane::kSql,
                 [name = question.first](Runs& runs, const Asked& asked) {
                   return api::wire_fields(runs.table(name, asked.parameters));
                 });
  }
  add_question("runs", "GET", Lane::kRead, [this](Runs& runs, const Asked& asked) {
    api::RunPage page;
    runs.with_all([&](store::Store& store) { page = run_list_.page(store, asked.parameters); });
    return fields_of(api::encode(page));
  });
  add_question("columns", "GET", Lane::kRead, [this](Runs& runs, const Asked& asked) {
    api::ColumnChoices choices;
    runs.with_all(
        [&](store::Store& store) { choices = run_list_.columns(store, asked.parameters); });
    return fields_of(api::encode(choices));
  });
  add_question("sql", "POST", Lane::kSql, [this](Runs& runs, const Asked& asked) {
    return sql(runs, asked.body, asked.request);
  });
  add_question("history", "POST", Lane::kSql, [](Runs& runs, const Asked& asked) {
    auto keys = asked.body.value("keys", Json()).get<std::optional<std::vector<std::string>>>();
    const model::History history = runs.history(asked.body.at("run"), keys);
    return api::wire_fields(history, *keys);
  });
  add_question("logs", "POST", Lane::kSql, [](Runs& runs, const Asked& asked) {
    return fields_of(api::encode(
        runs.lines(run_in(asked.parameters), api::decode<model::LineRequest>(asked.body))));
  });
  add_question("stacks", "POST", Lane::kSql, [](Runs& runs, const Asked& asked) {
    return fields_of(api::encode(runs.stacks(
        run_in(asked.parameters), asked.body.value("rank", Json()).get<std::optional<int>>())));
  });
  add_question("compare", "POST", Lane::kSql, [](Runs& runs, const Asked& asked) {
    return fields_of(api::encode(runs.compare(asked.body.at("runs"))));
  });
  add_question("check", "POST", Lane::kSql, [](Runs& runs, const Asked& asked) {
    return fields_of(api::encode(runs.check(asked.body.value("runs", Json::array()))));
  });
  add_question("report", "GET", Lane::kSql, [](Runs& runs, const Asked& asked) {
    return fields_of({{"html", runs.report_page(run_in(asked.parameters))}});
  });
  add_question(
      "edit", "POST", Lane::kRead,
      [](Runs& runs, const Asked& asked) {
        using Text = std::optional<std::string>;
        const api::Edit edit{asked.body.value("name", Json()).get<Text>(),
                             asked.body.value("tags", Json::array()),
                             asked.body.value(schema::label::kRemovedTags, Json::array()),
                             asked.body.value("group", Json()).get<Text>(),
                             asked.body.value("note", Json()).get<Text>()};
        return fields_of({{"run", runs.edit(run_in(asked.parameters), edit)}});
      },
      Right::kWrite);
  add_question(
      "remove", "POST", Lane::kRead,
      [](Runs& runs, const Asked& asked) {
        const auto removed = runs.remove(asked.body.at("runs"), asked.body.value("force", false));
        for (const std::string& name : removed) logging::info("removed {}, on request", name);
        return fields_of({{"removed", removed}});
      },
      Right::kWrite);
}

void Api::add_question(const std::string& name, const char* method, Lane lane, Question question,
                       Right right) {
  const bool has_body = std::string_view(method) == "POST";
  const auto handle = [this, name, has_body,
                       question = std::move(question)](const Request& request) {
    const api::Parameters parameters = parameters_of(request.query);
    const Json body = has_body ? parse_json(request.body) : Json::object();
    if (!body.is_object()) fail("the body is not a JSON object");
    return ask(name, parameters, [&](api::Runs& runs) {
      std::string text = question(runs, {request, parameters, body});
      std::vector<std::string> warnings = runs.take_warnings();
      for (std::string& warning : warnings) warning = without_paths(std::move(warning));
      text.insert(0, "{").append(R"(,"warnings":)").append(to_text(warnings)).append("}");
      return Response{200, std::move(text)};
    });
  };
  routes_["/api/v1/" + name] = {method, right, {lane, has_body ? kMaxQuestionBytes : 0}, handle};
}

// A question waits until the runs that it is about are indexed. Which those are is not known for
// SQL, so it is first tried without the runs that are behind. The list of runs shows them as they
// are.
Response Api::ask(const std::string& name, const api::Parameters& parameters,
                  const std::function<Response(api::Runs&)>& answer) {
  const auto wait = parameters.number<double>("wait");
  const std::chrono::duration<double> timeout(
      std::min(wait.value_or(INFINITY), kMaxIndexingSeconds));
  const bool is_of_list = name == "runs" || name == "columns";
  bool waits_for_all = name != "sql" && !is_of_list;
  bool some_are_behind = false;
  const auto await_index = [&](const store::FolderFilter& wanted) {
    store::CatchUpReport report =
        indexer_.await([&](const std::string& folder) { return waits_for_all && wanted(folder); },
                       timeout, wait.has_value());
    if (is_of_list) report.behind.clear();
    some_are_behind = !report.behind.empty();
    return report;
  };
  api::Runs runs(location_, await_index,
                 {.sql = {.rows = settings_.sql_rows,
                          .result_bytes = settings_.sql_mib << 20,
                          .memory_bytes = settings_.sql_mib << 20,
                          .seconds = settings_.sql_seconds},
                  .history_points = kMaxHistoryPoints});
  try {
    return answer(runs);
  } catch (const Error&) {
    if (!some_are_behind || std::exchange(waits_for_all, true)) throw;
    return answer(runs);
  }
}

std::string Api::sql(api::Runs& runs, const Json& body, const Request& request) const {
  constexpr int64_t kNsBetweenLooksAtClient = kNanosPerSecond / 20;
  std::vector<Cell> parameters;
  for (const Json& value : body.value("parameters", Json::array())) {
    parameters.push_back(value.contains("number") ? number_in(value["number"]).value_or(NAN)
                                                  : cell_of(value));
  }
  // The clock starts with the statement, after any wait for the index.
  std::optional<int64_t> started_ns;
  bool is_overdue = false;
  int64_t next_look_ns = 0;
  const auto should_stop = [&] {
    const int64_t now_ns = monotonic_ns();
    if (!started_ns) started_ns = now_ns;
    if (now_ns >= next_look_ns) {
      if (request.client_has_left()) return true;
      next_look_ns = now_ns + kNsBetweenLooksAtClient;
    }
    return is_overdue = to_seconds(now_ns - *started_ns) > settings_.sql_seconds;
  };
  const std::string dialect = body.value("dialect", "");
  if (!dialect.empty() && dialect != "sqlite")
    fail("the dialect is 'sqlite', or else the store's own");
  try {
    return api::wire_fields(
        runs.sql(body.at("query"), parameters, should_stop,
                 dialect.empty() ? sql::Dialect::kOfStore : sql::Dialect::kSqlite));
  } catch (const Error&) {
    if (!is_overdue) throw;
    fail("SQL: the query took longer than the server's limit of {} s", settings_.sql_seconds);
  }
}

Response Api::describe_store(const Request& request) const {
  bool may_write = true;
  try {
    access_.require(Right::kWrite, request);
  } catch (const Refusal&) {
    may_write = false;
  }
  return {200, to_text({{"kind", indexer_.dialect()}, {"may_write", may_write}})};
}

// A reader has no use for where the server keeps its files, and no right to know.
std::string Api::without_paths(std::string message) const {
  const std::string directory =
      (fs::absolute(location_.directory) / "").lexically_normal().parent_path();
  boost::algorithm::replace_all(message, directory + "/", "");
  boost::algorithm::replace_all(message, directory, "the server's run directory");
  return message;
}

Response Api::refusal(int status, const Request& request, const std::string& message) const {
  if (status == 500) logging::error("{} {} has failed: {}", request.method, request.path, message);
  return Refusal(status, without_paths(message)).response();
}

Response Api::metrics() {
  exporters::Exposition out;
  exports_.expose(out);
  const auto add = [&](const char* name, const char* help, auto value) {
    out.add(name, help, {}, static_cast<double>(value));
  };
  add("stepwatch_server_shipments_total", "Shipments that have come.", shipments_.load());
  add("stepwatch_server_shipments_stored_total", "Those that reached the disk.",
      shipments_stored_.load());
  add("stepwatch_server_stored_bytes_total", "Their size, as it was sent.", bytes_stored_.load());
  add("stepwatch_server_index_round_seconds", "How long the index last took to catch up.",
      indexer_.round_seconds());
  add("stepwatch_server_free_bytes", "Room on the run directory's filesystem.",
      fs::space(location_.directory).available);
  add("process_resident_memory_bytes", "The server's memory.",
      read_process_stat(::getpid()).value_or(ProcessStat{}).resident_pages * ::getpagesize());
  return {200, out.text(), "text/plain; version=0.0.4; charset=utf-8"};
}

Response Api::store_shipment(const Request& request) {
  ++shipments_;
  const journal::Shipment shipment = journal::decode_shipment(decompressed(request));
  const std::set<std::string> refused =
      ingest::receive(location_.directory, shipment, ingest::Sync::kEverything);
  indexer_.note_growth();
  ++shipments_stored_;
  bytes_stored_ += request.body.size();
  return {200, to_text({{"resend", refused},
                        {"stack_requests", journal::list_stack_requests(location_.directory)}})};
}

// A proxy may or may not have taken the prefix off.
std::string Api::path_of(const Request& request) const {
  const bool has_prefix =
      request.path.starts_with(settings_.prefix + "/") && !routes_.contains(request.path);
  return request.path.substr(has_prefix ? settings_.prefix.size() : 0);
}

const Api::Route& Api::route_for(const Request& request) const {
  static const Route kPage{"GET", Right::kNone, {Lane::kInstant, 0}, {}};
  const std::string path = path_of(request);
  if (is_dashboard_file(path) || path == settings_.prefix) return kPage;
  if (const auto found = routes_.find(path); found != routes_.end()) return found->second;
  access_.require(Right::kRead, request);
  throw Refusal(404, "there is no such route; /api/v1/openapi.json lists them");
}

Handler::Admission Api::admit(const Request& head) const {
  const Route& route = route_for(head);
  access_.require(route.right, head);
  if (head.method != route.method && !(head.method == "HEAD" && route.method == "GET"))
    throw Refusal(405, "this route takes " + route.method);
  Admission admission = route.admission;
  if (admission.lane != Lane::kIngest)
    admission.subject = parameters_of(head.query).text("run").value_or("");
  return admission;
}

Response Api::respond(const Request& request) {
  const int64_t start_ns = monotonic_ns();
  Response response = answer(request);
  // The query string and the body are left out, since they hold users' data.
  logging::debug("{} {} answered {} in {}", request.method, request.path, response.status,
                 format_duration(seconds_between(start_ns, monotonic_ns())));
  return response;
}

Response Api::answer(const Request& request) try {
  if (const Route& route = route_for(request); route.answer) return route.answer(request);
  const std::string path = path_of(request);
  if (is_dashboard_file(path)) return dashboard_file(path, request);
  // The page finds its files and the API relative to a final slash.
  return {308, "", "text/plain", {{"Location", settings_.prefix + "/"}}};
} catch (const Refusal& refused) {
  return refused.response();
} catch (const api::NotFound& error) {
  return refusal(404, request, error.what());
} catch (const store::Unavailable& error) {
  return refusal(503, request, error.what());
} catch (const store::Failure& error) {
  return refusal(500, request, error.what());
} catch (const Error& error) {
  return refusal(400, request, error.what());
} catch (const Json::exception& error) {
  return Refusal(400, fmt::format("the request has the wrong form: {}", error.what())).response();
} catch (const std::exception& error) {
  return refusal(500, request, error.what());
}

}  // namespace stepwatch::server
