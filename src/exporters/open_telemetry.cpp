// OTLP/HTTP with protobuf. Every point is sent, as a gauge.
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <regex>

#include "base/clock.h"
#include "exporters/destination.h"
#include "exporters/otlp_settings.h"
#include "schema/keys.h"

namespace stepwatch::exporters {
namespace {

using protozero::pbf_writer;

constexpr size_t kPointsInARequest = 5000;
constexpr size_t kOtlpPointsInARound = 50'000;

// Field numbers, from opentelemetry-proto.
enum : uint32_t { kResourceMetrics = 1 };
enum : uint32_t { kResource = 1, kScopeMetrics = 2, kResourceAttributes = 1 };
enum : uint32_t { kScope = 1, kMetrics = 2, kScopeName = 1, kScopeVersion = 2 };
enum : uint32_t { kName = 1, kDescription = 2, kUnit = 3, kGauge = 5, kDataPoints = 1 };
enum : uint32_t { kTime = 3, kAsDouble = 4, kPointAttributes = 7 };
enum : uint32_t { kKey = 1, kValue = 2, kStringValue = 1, kIntValue = 3 };
enum : uint32_t { kPartialSuccess = 1, kRejectedPoints = 1, kErrorMessage = 2 };

template <typename Value>
void add_attribute(pbf_writer& parent, uint32_t field, const std::string& key, const Value& value) {
  pbf_writer attribute(parent, field);
  attribute.add_string(kKey, key);
  pbf_writer any(attribute, kValue);
  if constexpr (std::is_integral_v<Value>) {
    any.add_int64(kIntValue, value);
  } else {
    any.add_string(kStringValue, value);
  }
}

// A name is a letter and up to 254 letters, digits or `_.-/`. A key that is not one is rewritten,
// and gets a digest that keeps it apart from others.
std::string metric_name_of(const std::string& key) {
  constexpr size_t kLongest = 255;
  constexpr size_t kDigestLength = 6;
  static const std::regex kRefused(R"([^A-Za-z0-9_./-]+)");
  std::string name = std::regex_replace(key, kRefused, "_");
  if (name.empty() || std::isalpha(static_cast<unsigned char>(name[0])) == 0) name = "m_" + name;
  if (name == key && name.size() <= kLongest) return name;
  return name.substr(0, kLongest - kDigestLength - 1) + "_" +
         digest_of(key).substr(0, kDigestLength);
}

// A unit is up to 63 characters of ASCII.
std::string unit_of(const std::string& name, const Json& state) {
  const std::string unit = schema::is_phase_key(name) ? "s" : defined(state, name, "unit");
  const bool is_ascii = std::ranges::all_of(unit, [](char c) { return c >= ' ' && c <= '~'; });
  return is_ascii && unit.size() <= 63 ? unit : "";
}

// One request, of one host's points.
struct Batch {
  struct Point {
    std::optional<int> rank;
    int64_t unix_ns;
    double value;
  };

  std::string project;
  std::string run;
  std::string host;
  std::map<std::string, std::vector<Point>> metrics{};
  size_t points = 0;

  Request request(const Json& state, std::map<std::string, std::string> attributes) const {
    if (!host.empty()) attributes["host.name"] = host;
    std::string body;
    {
      pbf_writer message(body);
      pbf_writer of_resource(message, kResourceMetrics);
      {
        pbf_writer resource(of_resource, kResource);
        for (const auto& [key, value] : attributes)
          add_attribute(resource, kResourceAttributes, key, value);
      }
      pbf_writer of_scope(of_resource, kScopeMetrics);
      {
        pbf_writer scope(of_scope, kScope);
        scope.add_string(kScopeName, "stepwatch");
        scope.add_string(kScopeVersion, STEPWATCH_VERSION);
      }
      for (const auto& [name, list] : metrics) add_metric(of_scope, name, list, state);
    }
    return {std::move(body), points};
  }

  // Project, run and host are on each point, as many backends drop a resource's attributes.
  void add_metric(pbf_writer& scope, const std::string& name, const std::vector<Point>& list,
                  const Json& state) const {
    pbf_writer metric(scope, kMetrics);
    metric.add_string(kName, metric_name_of(name));
    metric.add_string(kDescription, defined(state, name, "description"));
    metric.add_string(kUnit, unit_of(name, state));
    pbf_writer gauge(metric, kGauge);
    for (const Point& one : list) {
      pbf_writer point(gauge, kDataPoints);
      point.add_fixed64(kTime, static_cast<uint64_t>(one.unix_ns));
      point.add_double(kAsDouble, one.value);
      add_attribute(point, kPointAttributes, "project", project);
      add_attribute(point, kPointAttributes, "run", run);
      if (!host.empty()) add_attribute(point, kPointAttributes, "host", host);
      if (one.rank) add_attribute(point, kPointAttributes, "rank", *one.rank);
    }
  }
};

// Copies a message of a request, and of its points only those from `first` to before `end`. `path`
// has the fields that lead down to the points. Returns whether any was copied.
bool copy_points(protozero::pbf_reader from, pbf_writer& to, std::span<const uint32_t> path,
                 uint64_t first, uint64_t end, uint64_t& seen) {
  bool has_any = false;
  while (from.next()) {
    const uint32_t field = from.tag();
    const protozero::data_view value = from.get_view();
    if (field != path.front()) {
      to.add_bytes(field, value);
    } else if (path.size() == 1) {
      const bool is_wanted = seen >= first && seen < end;
      if (is_wanted) to.add_bytes(field, value);
      has_any |= is_wanted;
      ++seen;
    } else {
      pbf_writer inner(to, field);
      const bool is_wanted =
          copy_points(protozero::pbf_reader(value), inner, path.subspan(1), first, end, seen);
      if (!is_wanted) inner.rollback();
      has_any |= is_wanted;
    }
  }
  return has_any;
}

std::string part_of(const std::string& request, uint64_t first, uint64_t count) {
  constexpr uint32_t kPath[] = {kResourceMetrics, kScopeMetrics, kMetrics, kGauge, kDataPoints};
  std::string part;
  pbf_writer writer(part);
  uint64_t seen = 0;
  copy_points(protozero::pbf_reader(request), writer, kPath, first, first + count, seen);
  return part;
}

Loss rejected_in(const std::string& reply) try {
  Loss loss;
  for (protozero::pbf_reader response(reply);
       response.next(kPartialSuccess, protozero::pbf_wire_type::length_delimited);) {
    for (protozero::pbf_reader partial = response.get_message(); partial.next();) {
      if (partial.tag() == kRejectedPoints &&
          partial.has_wire_type(protozero::pbf_wire_type::varint)) {
        loss.points = partial.get_uint64();
      } else if (partial.tag() == kErrorMessage &&
                 partial.has_wire_type(protozero::pbf_wire_type::length_delimited)) {
        loss.reason = partial.get_string();
      } else {
        partial.skip();
      }
    }
  }
  return loss;
} catch (const protozero::exception&) {
  return {};
}

class OpenTelemetry final : public Destination {
 public:
  explicit OpenTelemetry(const Spec& spec) : spec_(spec), settings_(otlp_settings(spec.target)) {}

  Policy policy() const override { return {.interval_seconds = 1}; }

  Prepared prepare(Follower& follower, const RunStatus* status, Json& state) override {
    Prepared prepared;
    std::map<std::string, Batch> by_host;
    size_t total = 0;
    const auto add = [&](const Batch& origin, const std::string& name, const Batch::Point& point) {
      Batch& batch = by_host.try_emplace(origin.host, origin).first->second;
      batch.metrics[name].push_back(point);
      ++total;
      if (++batch.points == kPointsInARequest)
        prepared.requests.push_back(
            std::exchange(batch, origin).request(state, settings_.resource));
    };
    follower.read(
        state,
        [&](const Sample& sample) {
          const Batch origin{sample.source.project, sample.source.name, sample.source.machine.host};
          const std::string key(sample.key);
          const std::string name = sample.kind == Sample::Kind::kMetric  ? key
                                   : sample.kind == Sample::Kind::kEvent ? "stepwatch.event." + key
                                                                         : "stepwatch.heartbeat";
          add(origin, name, {sample.rank, sample.unix_ns, sample.value});
          if (name == schema::key::kStepTime)
            add(origin, "stepwatch.step",
                {sample.rank, sample.unix_ns, static_cast<double>(sample.step)});
        },
        [&] { return total >= kOtlpPointsInARound; });
    if (const auto percent = new_goodput(spec_, status, state))
      add({status->entry.project, status->entry.name, ""}, "stepwatch.goodput",
          {std::nullopt, unix_ns(), *percent});
    for (const auto& [host, batch] : by_host) {
      if (batch.points > 0) prepared.requests.push_back(batch.request(state, settings_.resource));
    }
    return prepared;
  }

  // A request that is too large is sent in parts, which halve until they are taken.
  Outcome send(const Request& request) override {
    if (const std::string digest = digest_of(request.body); digest != in_hand_.digest)
      in_hand_ = {digest};
    auto& [digest, done, loss] = in_hand_;
    while (done < request.points) {
      const uint64_t count = std::min(request.points - done, most_points_);
      net::Call call = settings_.call;
      call.body = count == request.points ? request.body : part_of(request.body, done, count);
      const net::Reply reply = client_.send(call);
      const Loss refused{count, fmt::format("HTTP {}", reply.status)};
      if (reply.status == 429 || (reply.status >= 502 && reply.status <= 504))
        return {true, refused, reply.retry_after_seconds};
      if (reply.status == 413 && count > 1) {
        most_points_ = count / 2;
        continue;
      }
      const Loss part = reply.ok() ? rejected_in(reply.body) : refused;
      if (part.points > 0 || !part.reason.empty())
        loss = {loss.points + std::min(part.points, count), part.reason};
      done += count;
      // Not even one point passes, so size is not the cause.
      if (reply.status == 413) {
        loss.points += request.points - std::exchange(done, request.points);
        most_points_ = kPointsInARequest;
      }
    }
    return {.loss = std::exchange(in_hand_, {}).loss};
  }

 private:
  // How far a request has got, so that no part is repeated after a wait.
  struct InHand {
    std::string digest;
    uint64_t done = 0;
    Loss loss{};
  };

  const Spec& spec_;
  OtlpSettings settings_;
  uint64_t most_points_ = kPointsInARequest;
  InHand in_hand_;
  net::HttpClient client_;
};

}  // namespace

std::unique_ptr<Destination> open_telemetry(const Spec& spec) {
  return std::make_unique<OpenTelemetry>(spec);
}

}  // namespace stepwatch::exporters
