#pragma once

#include <csignal>
#include <list>
#include <memory>
#include <optional>

#include "agent/exports.h"
#include "agent/hardware/node_samplers.h"
#include "agent/ship/deliveries.h"
#include "agent/watch/activity.h"
#include "agent/watch/rank_follower.h"
#include "agent/watch/source_lines.h"
#include "agent/watch/stack_requests.h"

namespace stepwatch::agent {

// Serves one run's ranks on one node, from outside their processes. Its main thread never calls a
// GPU driver and, with a spool, never touches the run directory.
class Agent {
 public:
  static constexpr double kDeliveryDeadlineSeconds = 30;

  Agent(Descriptor listener, OpenDestination open_destination)
      : listener_(std::move(listener)),
        deliveries_(std::make_shared<Deliveries>(std::move(open_destination))) {}

  // Returns once the ranks are gone and their data is delivered, at the deadline, or shortly after
  // `terminated` is set.
  void run(const volatile std::sig_atomic_t& terminated);

 private:
  struct Client {
    Descriptor socket;
    std::optional<journal::Header> header{};  // from its first packet
    Descriptor pidfd{};
    std::optional<RankFollower> follower{};
    double connected_at_seconds = 0;
    bool is_rank = false;  // and not a helper of one
    bool gone = false;
    bool stopped = false;
    std::optional<uint64_t> awaited_ticket{};
    std::string reported_failure{};  // why shipping fails, as this client was last told
    double stack_asked_at = 0;
    int stacks_asked = 0;  // since it last took a step
    int64_t step_of_stacks = 0;
    ActivityMeter activity{};
    double activity_since_seconds = 0;  // the move after which that began to measure

    bool cannot_be_followed = false;

    bool is_live() const { return header && !gone; }
    int rank() const { return header->rank.value_or(0); }
  };

  void wait_for_events(double until_seconds);
  void receive(Client& client);
  void register_client(Client& client, std::string_view handshake);
  bool is_helper(const journal::Header& header) const;
  void start_watching(const journal::Header& rank);
  void check_process(Client& client);
  void record_death(Client& client);
  void retire(Client& client);
  void follow(Client& client);
  void sample();
  void pass_on_notices();
  void acknowledge_deliveries();
  void close_journal();

  // In standstill.cpp.
  std::vector<Client*> live_ranks();
  bool is_stalled(double now_seconds);
  void attend_to_standstill(double now_seconds);
  void ask_for_stacks(double now_seconds);
  void measure_activity(double now_seconds);
  void await_certain_hang(double now_seconds);
  void begin_to_stop_ranks(const std::string& summary, double now_seconds);
  void go_on_stopping_ranks(double now_seconds);

  Descriptor listener_;
  std::list<Client> clients_;
  fs::path directory_;
  double log_interval_ = 1;
  double next_sample_seconds_ = 0;
  int samples_ = 0;
  bool closed_ = false;
  bool ship_soon_ = false;
  bool warned_ = false;

  std::shared_ptr<AgentJournal> journal_;
  std::optional<NodeSamplers> samplers_;
  std::shared_ptr<Deliveries> deliveries_;
  std::unique_ptr<Exports> exports_;
  std::optional<Worker> shipping_;
  std::optional<Worker> node_watch_;
  std::optional<StackRequests> stack_requests_;
  std::shared_ptr<SourceLines> source_lines_;
  std::optional<Worker> source_reading_;

  double next_activity_seconds_ = 0;
  Descriptor hang_judge_;
  double next_hang_judge_seconds_ = 0;  // infinite once this standstill has been acted on
  std::optional<double> stopping_since_seconds_;
};

}  // namespace stepwatch::agent
