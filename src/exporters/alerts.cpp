// A webhook call when a finding opens or clears, or an attempt fails.
#include <set>

#include "analysis/finding.h"
#include "base/clock.h"
#include "exporters/destination.h"

namespace stepwatch::exporters {
namespace {

using analysis::Status;

// A finding near its threshold comes and goes, and should not alert each time.
constexpr int64_t kClearsAfterNs = 10 * kNanosPerSecond;
constexpr std::string_view kFailure = "run_failed";

std::string escaped_for_slack(std::string_view text) {
  std::string safe;
  for (const char c : text)
    safe += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : std::string(1, c);
  return safe;
}

class Alerts final : public Destination {
 public:
  Alerts(const Spec& spec, int64_t since_unix_ns) : spec_(spec), since_unix_ns_(since_unix_ns) {
    const std::string kinds = spec.option("kinds").value_or("");
    for (const std::string_view kind : split(kinds, " ")) {
      if (kind != kFailure && std::ranges::count(analysis::kind::kAll, kind) == 0)
        fail("export: '{}' is not one of {}, {}", kind, kFailure,
             fmt::join(analysis::kind::kAll, ", "));
      kinds_.emplace(kind == analysis::kind::kCrash ? kFailure : kind);
    }
  }

  Habits habits() const override { return {.interval_seconds = 2, .packs_while_down = true}; }

  Packed pack(Follower& /*follower*/, const RunStatus* status, Json& memory) override {
    Packed packed;
    if (status == nullptr || status->latest().end_unix_ns.value_or(INT64_MAX) < since_unix_ns_)
      return packed;
    compare_findings(*status, memory["findings"], packed);
    report_failures(*status, memory["failures"], packed);
    return packed;
  }

  Outcome send(const Parcel& parcel) override {
    const net::Reply reply = client_.send({"POST",
                                           spec_.target,
                                           {"Content-Type: application/json"},
                                           parcel.body,
                                           std::chrono::seconds(10)});
    if (reply.ok()) return {};
    return {reply.status >= 500 || reply.status == 429 || reply.status == 408,
            {1, fmt::format("HTTP {}", reply.status)},
            reply.retry_after_seconds};
  }

 private:
  // A finding is known by its kind and ranks, as its onset and cost are estimates that move.
  void compare_findings(const RunStatus& run, Json& known, Packed& packed) const {
    std::set<std::string> current;
    for (const Json& finding : run.diagnosis["findings"]) {
      if (finding["kind"] == analysis::kind::kCrash || finding["is_over"].get<bool>()) continue;
      const std::string key = to_text({finding["kind"], finding["ranks"]});
      current.insert(key);
      Json& state = known[key];
      if (state.is_null()) state = {{"count", 0}, {"is_open", false}};
      state.erase("absent_since");
      if (state["is_open"].get<bool>() || state["closed_with_attempt"] == run.latest().number)
        continue;
      state.update({{"count", state["count"].get<int>() + 1},
                    {"is_open", true},
                    {"finding", finding},
                    {"was_live", !run.has_ended()}});
      add(run, "finding_opened", fmt::format("{} {}", key, state["count"].get<int>()), finding,
          finding["summary"], packed);
    }
    for (const auto& [key, state] : known.items()) {
      if (!state["is_open"].get<bool>() || (current.contains(key) && !run.has_ended())) continue;
      if (!state.contains("absent_since")) state["absent_since"] = unix_ns();
      if (!run.has_ended() && unix_ns() - state["absent_since"].get<int64_t>() < kClearsAfterNs)
        continue;
      state["is_open"] = false;
      if (run.has_ended()) state["closed_with_attempt"] = run.latest().number;
      if (!state["was_live"].get<bool>() && spec_.kind == "slack") continue;
      add(run, "finding_cleared", fmt::format("{} {}", key, state["count"].get<int>()),
          state["finding"],
          (run.has_ended() ? "Over, as the run has ended: " : "Cleared: ") +
              state["finding"]["summary"].get<std::string>(),
          packed);
    }
  }

  void report_failures(const RunStatus& run, Json& reported, Packed& packed) const {
    for (const query::Attempt& attempt : run.attempts) {
      const Json& findings = run.diagnosis["findings"];
      const auto crash = std::ranges::find_if(findings, [&](const Json& finding) {
        return finding["kind"] == analysis::kind::kCrash && finding["attempt"] == attempt.number;
      });
      const bool has_failed = crash != findings.end() || attempt.status == Status::kFailed ||
                              attempt.status == Status::kKilled || attempt.status == Status::kLost;
      const std::string key = fmt::format("attempt {}", attempt.number);
      if (!has_failed || reported.contains(key) ||
          attempt.end_unix_ns.value_or(INT64_MAX) < since_unix_ns_)
        continue;
      reported[key] = true;
      const std::string cause =
          crash == findings.end() ? "" : " " + (*crash)["summary"].get<std::string>();
      add(run, kFailure, key, crash == findings.end() ? Json() : *crash,
          fmt::format("Attempt {} has ended as {}.{}", attempt.number,
                      query::name_of(attempt.status), cause),
          packed);
    }
  }

  void add(const RunStatus& run, std::string_view event, const std::string& subject,
           const Json& finding, const std::string& summary, Packed& packed) const {
    if (!kinds_.empty() && !kinds_.contains(event == kFailure ? std::string(kFailure)
                                                              : finding["kind"].get<std::string>()))
      return;
    const std::string alert = digest_of(run.identity + subject);
    const std::string id = fmt::format("{}-{}", alert, event.substr(event.find('_') + 1));
    std::optional<std::string> link = spec_.option("link");
    if (link) {
      link->erase(link->find_last_not_of('/') + 1);
      *link += fmt::format("/#/run?project={}&run={}", net::percent_encode(run.entry.project),
                           net::percent_encode(run.entry.name));
    }
    if (spec_.kind == "slack") {
      const std::string text = fmt::format("{}/{}: {} [{}]\n{}", run.entry.project, run.entry.name,
                                           summary, id, link.value_or(""));
      packed.parcels.push_back(
          {to_text({{"text", escaped_for_slack(trim(text))}, {"mrkdwn", false}})});
      return;
    }
    packed.parcels.push_back({to_text({{"id", id},
                                       {"alert", alert},
                                       {"event", event},
                                       {"time", to_seconds(unix_ns())},
                                       {"project", run.entry.project},
                                       {"run", run.entry.name},
                                       {"status", query::name_of(run.latest().status)},
                                       {"summary", summary},
                                       {"finding", finding},
                                       {"link", link}})});
  }

  const Spec& spec_;
  int64_t since_unix_ns_;
  std::set<std::string> kinds_;
  net::HttpClient client_;
};

}  // namespace

std::unique_ptr<Destination> alerts(const Spec& spec, const Surroundings& surroundings) {
  return std::make_unique<Alerts>(spec, surroundings.since_unix_ns);
}

}  // namespace stepwatch::exporters
