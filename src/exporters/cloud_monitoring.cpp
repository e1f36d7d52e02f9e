// Google Cloud Monitoring, which takes one point of a series in 5 s and none out of order. So time
// is cut into windows, and a series' last value in each is sent. What comes after its window was
// sent goes into the next.
#include <fcntl.h>
#include <fmt/chrono.h>

#include "base/clock.h"
#include "exporters/cloud_descriptors.h"
#include "exporters/cloud_refusals.h"
#include "exporters/destination.h"
#include "exporters/google_credentials.h"
#include "schema/keys.h"

namespace stepwatch::exporters {
namespace {

constexpr int64_t kWindowSeconds = 5;
constexpr int64_t kOldestWindows = 23 * 3600 / kWindowSeconds;
constexpr int64_t kFurthestWindowsAhead = 60 / kWindowSeconds;
constexpr size_t kSeriesInARequest = 200;
constexpr size_t kCloudPointsInARound = 20'000;
constexpr size_t kMaxTypesOfARun = 500;
constexpr int kMostTries = 4;  // of a request that only luck can help

int64_t window_of(int64_t unix_ns) { return unix_ns / (kWindowSeconds * kNanosPerSecond); }

struct Series {
  std::string name;
  std::string rank;
  std::string host;

  auto operator<=>(const Series&) const = default;
};

// One round's points.
class Windows {
 public:
  explicit Windows(Json& state)
      : state_(state), sent_(state["windows"]), now_(window_of(unix_ns())) {}

  // No two writers share a series, so it is enough to remember the last window that each writer has
  // sent.
  void add(const std::string& writer, Series series, int64_t unix_ns, double value) {
    const Json& last = sent_[writer];
    const int64_t window =
        std::max(std::min(window_of(unix_ns), now_), last.is_null() ? 0 : last.get<int64_t>() + 1);
    if (!std::isfinite(value)) return lose("NaN and the infinities cannot be stored there");
    if (window < now_ - kOldestWindows)
      return lose("points over 23 hours old cannot be stored there");
    Json& types = state_["types"];
    if (!types.contains(series.name) && types.size() >= kMaxTypesOfARun)
      return lose(
          fmt::format("a run exports {} metrics at most; choose some with keys=", kMaxTypesOfARun));
    types[series.name];
    size += points[window].insert_or_assign(std::move(series), value).second ? 1 : 0;
    reached_[writer] = std::max(reached_[writer], window);
  }

  bool is_far_ahead() const {
    return std::ranges::any_of(
        sent_, [&](const Json& last) { return last > now_ + kFurthestWindowsAhead; });
  }

  void note_as_sent() {
    for (const auto& [writer, window] : reached_) sent_[writer] = window;
  }

  std::map<int64_t, std::map<Series, double>> points;
  size_t size = 0;
  Loss loss;

 private:
  void lose(std::string reason) { loss = {loss.points + 1, std::move(reason)}; }

  Json& state_;
  Json& sent_;
  int64_t now_;
  std::map<std::string, int64_t> reached_;
};

class CloudMonitoring final : public Destination {
 public:
  CloudMonitoring(const Spec& spec, const Context& context)
      : spec_(spec),
        registered_(context.state_folder / "descriptors"),
        url_(spec.option("endpoint").value_or("https://monitoring.googleapis.com")),
        credentials_(spec.option("credentials"), context.working_directory) {
    url_.erase(url_.find_last_not_of('/') + 1).append("/v3/projects/").append(spec.target);
  }

  Policy policy() const override { return {kWindowSeconds, /*refuses_repeats=*/true}; }

  std::string start_notice() const override {
    return "exporting to https://console.cloud.google.com/monitoring/dashboards?project=" +
           spec_.target;
  }

  Prepared prepare(Follower& follower, const RunStatus* status, Json& state) override {
    Windows windows(state);
    follower.read(
        state, [&](const Sample& sample) { add(sample, windows, state); },
        [&] { return windows.size >= kCloudPointsInARound || windows.is_far_ahead(); });
    if (const auto percent =
            windows.is_far_ahead() ? std::nullopt : new_goodput(spec_, status, state)) {
      state["run"] = {status->entry.project, status->entry.name};
      windows.add("run", {"goodput", "", ""}, unix_ns(), *percent);
    }
    windows.note_as_sent();
    Prepared prepared{describe(state), windows.loss};
    for (const auto& [window, points] : windows.points) {
      Json list = Json::array();
      const auto flush = [&] {
        const uint64_t count = list.size();
        prepared.requests.push_back(
            {to_text({{"timeSeries", std::exchange(list, Json::array())}}), count});
      };
      for (const auto& [series, value] : points) {
        list.push_back(time_series(state["run"], series, window, value));
        if (list.size() == kSeriesInARequest) flush();
      }
      if (!list.empty()) flush();
    }
    return prepared;
  }

  Outcome send(const Request& request) override {
    // A descriptor's note lists the files that mark it as registered. All runs and nodes share
    // them.
    const std::vector<std::string_view> marks = split(request.note, " ");
    if (!marks.empty() && fs::exists(registered_ / marks.back())) return {};
    net::Reply reply = post(marks.empty() ? "/timeSeries" : "/metricDescriptors", request.body);
    if (reply.status == 401) {
      credentials_.forget_token();
      reply = post(marks.empty() ? "/timeSeries" : "/metricDescriptors", request.body);
    }
    const Refusal refusal = reply.ok() ? Refusal{} : refusal_in(reply, request.points);
    const bool tries_again =
        refusal.cure == Cure::kWaiting || (refusal.cure == Cure::kLuck && ++tries_ < kMostTries);
    if (!tries_again) tries_ = 0;
    if (!reply.ok()) return {tries_again, refusal.loss, reply.retry_after_seconds};
    if (!marks.empty()) create_folders_in(registered_.parent_path(), registered_);
    for (const std::string_view mark : marks)
      const File created(registered_ / mark, O_WRONLY | O_CREAT);
    return {};
  }

 private:
  static void add(const Sample& sample, Windows& windows, Json& state) {
    const journal::Header& source = sample.source;
    if (!state.contains("run")) state["run"] = {source.project, source.name};
    const std::string rank = sample.rank ? std::to_string(*sample.rank) : "";
    const std::string writer =
        source.writer == journal::kAgentWriter ? "agent " + source.machine.host : rank;
    const auto add_as = [&](std::string name, double value) {
      windows.add(writer, {std::move(name), rank, source.machine.host}, sample.unix_ns, value);
    };
    if (sample.kind == Sample::Kind::kHeartbeat) return add_as("heartbeat", 1);
    if (sample.kind == Sample::Kind::kEvent)
      return add_as(fmt::format("event/{}", sample.key), sample.value);
    if (sample.key != schema::key::kStepTime)
      return add_as(fmt::format("metric/{}", sample.key), sample.value);
    add_as("step_time", sample.value);
    add_as("step", static_cast<double>(sample.step));
  }

  // Requests that register the metric types that are new to this run, or whose definition has
  // changed. Once a minute, they also repeat those that were refused.
  std::vector<Request> describe(Json& state) const {
    const int64_t minute = unix_ns() / (60 * kNanosPerSecond);
    const bool retries = std::exchange(state["minute"], minute) != minute;
    std::vector<Request> requests;
    for (const auto& [name, described] : state["types"].items()) {
      const Json descriptor = descriptor_of(name, state);
      const std::string body = to_text(descriptor);
      const bool is_known = described == digest_of(body);
      if (is_known && (!retries || fs::exists(registered_ / digest_of(name)))) continue;
      described = digest_of(body);
      // A run that defines nothing must not erase what another defined.
      const bool is_bare =
          (descriptor.value("unit", "") + descriptor.value("description", "")).empty();
      requests.push_back({body, 0, digest_of(name) + (is_bare ? "" : " " + digest_of(body))});
    }
    return requests;
  }

  Json time_series(const Json& run, const Series& series, int64_t window, double value) const {
    Json resource{{"type", "global"}, {"labels", {{"project_id", spec_.target}}}};
    // Google limits the active series of each resource, so each rank is one of its own.
    if (spec_.option("resource") != "global") {
      resource["type"] = "generic_task";
      resource["labels"].update({{"location", spec_.option("location").value_or("global")},
                                 {"namespace", run[0]},
                                 {"job", run[1]},
                                 {"task_id", !series.rank.empty()   ? series.rank
                                             : !series.host.empty() ? series.host
                                                                    : "run"}});
    }
    const bool is_bool = series.name == "heartbeat";
    const Json point{
        {"interval",
         {{"endTime", fmt::format("{:%Y-%m-%dT%H:%M:%S}Z",
                                  fmt::gmtime(std::time_t{window * kWindowSeconds}))}}},
        {"value", is_bool ? Json{{"boolValue", true}} : Json{{"doubleValue", value}}}};
    return {
        {"metric",
         {{"type", metric_type_of(series.name)},
          {"labels",
           {{"project", run[0]}, {"run", run[1]}, {"rank", series.rank}, {"host", series.host}}}}},
        {"resource", resource},
        {"metricKind", "GAUGE"},
        {"valueType", is_bool ? "BOOL" : "DOUBLE"},
        {"points", Json::array({point})}};
  }

  net::Reply post(const char* path, const std::string& body) {
    std::vector<std::string> headers = credentials_.headers();
    headers.emplace_back("Content-Type: application/json");
    return client_.send({"POST", url_ + path, headers, body, std::chrono::seconds(12)});
  }

  const Spec& spec_;
  fs::path registered_;
  std::string url_;
  GoogleCredentials credentials_;
  int tries_ = 0;
  net::HttpClient client_;
};

}  // namespace

std::unique_ptr<Destination> cloud_monitoring(const Spec& spec, const Context& context) {
  return std::make_unique<CloudMonitoring>(spec, context);
}

}  // namespace stepwatch::exporters
