#include "agent/agent.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/wait.h>

#include <algorithm>

#include "agent/watch/exit_status.h"
#include "agent/watch/node_watch.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/server_address.h"
#include "base/text.h"
#include "journal/layout.h"
#include "recorder/agent_protocol.h"
#include "schema/events.h"

namespace stepwatch::agent {
namespace {

namespace protocol = recorder::protocol;

constexpr double kFirstHandshakeSeconds = 5;
constexpr double kSecondsAfterSigterm = 3;
constexpr double kSecondsBetweenEarlyShipments = 0.25;
constexpr size_t kMaxClients = 400;

double now_seconds() { return to_seconds(monotonic_ns()); }

}  // namespace

void Agent::run(const volatile std::sig_atomic_t& terminated) {
  double leave_at = now_seconds() + kFirstHandshakeSeconds;
  bool heeded_sigterm = false;
  double next_early_shipment_seconds = 0;
  for (bool served = false;;) {
    wait_for_events(std::min({leave_at, served ? next_sample_seconds_ : leave_at,
                              ship_soon_ ? next_early_shipment_seconds : leave_at}));
    const double now = now_seconds();
    if (now >= next_early_shipment_seconds && std::exchange(ship_soon_, false)) {
      next_early_shipment_seconds = now + kSecondsBetweenEarlyShipments;
      if (shipping_ && deliveries_->failure().reason.empty()) shipping_->run_now();
    }
    const bool busy = std::ranges::any_of(clients_, &Client::is_live);
    if (!served &&
        std::ranges::any_of(clients_, [](const Client& one) { return one.header.has_value(); })) {
      served = true;
      leave_at = INFINITY;
    }
    if (terminated != 0 && !std::exchange(heeded_sigterm, true))
      leave_at = now + kSecondsAfterSigterm;
    if (now >= next_sample_seconds_) sample();
    if (served && !busy && !closed_) {
      close_journal();
      leave_at = std::min(leave_at, now + kDeliveryDeadlineSeconds);
    }
    pass_on_notices();
    acknowledge_deliveries();
    if (now >= leave_at || (closed_ && deliveries_->empty())) break;
  }
  acknowledge_deliveries();
  if (!deliveries_->empty())
    logging::warning("leaving with journals undelivered; ship them with: stepwatch sync --spool {}",
                     shell_word(directory_.string()));
  logging::info("leaving, {}", heeded_sigterm ? "after SIGTERM" : "as no rank is left");
  if (!closed_) {
    close_journal();
    if (shipping_) shipping_->run_now(std::chrono::seconds(2));
  }
  clients_.clear();
  if (exports_)
    exports_->finish(std::chrono::duration<double>(std::max(leave_at - now_seconds(), 1.0)));
}

void Agent::wait_for_events(double until_seconds) {
  std::vector<pollfd> waiting{{listener_.get(), POLLIN, 0},
                              {deliveries_->progress_descriptor(), POLLIN, 0}};
  for (const Client& client : clients_) {
    waiting.push_back({client.socket.get(), POLLIN, 0});
    waiting.push_back({client.pidfd.get(), POLLIN, 0});
  }
  const double seconds = std::clamp(until_seconds - now_seconds(), 0.0, 1.0);
  if (::poll(waiting.data(), waiting.size(), static_cast<int>(std::ceil(seconds * 1000))) <= 0)
    return;

  eventfd_t ignored = 0;
  ::eventfd_read(deliveries_->progress_descriptor(), &ignored);
  auto ready = waiting.begin() + 2;
  for (Client& client : clients_) {
    if ((ready++)->revents != 0) receive(client);
    if ((ready++)->revents != 0) check_process(client);
  }
  // Every queued connection is accepted before the caller decides that no rank is left.
  while (listener_) {
    Descriptor socket = accept_from(listener_);
    if (!socket) break;
    if (!peer_of_this_user(socket.get()) || clients_.size() >= kMaxClients) {
      logging::warning("refused a connection from another user, or past the limit of {}",
                       kMaxClients);
      continue;
    }
    receive(clients_.emplace_back(Client{std::move(socket)}));
  }
}

void Agent::receive(Client& client) {
  const auto received = receive_packet(client.socket.get(), {});
  if (!received) return;
  if (const std::string& packet = *received; packet.empty()) {
    client.socket = Descriptor();
    client.awaited_ticket.reset();
    check_process(client);
  } else if (!client.header) {
    register_client(client, packet);
  } else if (packet[0] == protocol::kGoodbye) {
    if (client.is_rank) follow(client);
    retire(client);
    client.awaited_ticket = deliveries_->request(client.header->id);
  } else if (packet[0] == protocol::kShipNow) {
    client.awaited_ticket = deliveries_->request(client.header->id);
  } else if (packet[0] == protocol::kShipSoon) {
    ship_soon_ = true;
  } else if (packet[0] == protocol::kCrashed && client.is_rank) {
    follow(client);
    source_lines_->note(*client.header, schema::frames_in_dump(packet));
    journal_->event(client.rank(), client.follower->step(), schema::event::kStack,
                    {{"journal", client.header->id}, {"stack", packet.substr(1)}});
  }
  if (shipping_ && client.awaited_ticket) shipping_->run_now();
}

void Agent::register_client(Client& client, std::string_view handshake) {
  const Json message = parse_json(handshake);
  auto header = message.contains("header") ? journal::decode_header(to_text(message["header"]))
                                           : std::nullopt;
  if (!header || closed_) {
    client.socket = Descriptor();  // the rank then starts another agent
    return;
  }
  directory_ = message.value("directory", "");
  log_interval_ = message.value("log_interval", 1.0);
  client.connected_at_seconds = now_seconds();
  client.is_rank = !is_helper(*header);
  client.pidfd = open_pidfd(header->process.pid);
  client.follower.emplace(journal::journal_path(directory_, *header));
  client.header = std::move(header);
  logging::set_subject(client.header->project + "/" + client.header->name);
  logging::info("{} {} has connected: process {}, writing to {}",
                client.is_rank ? "rank" : "a helper of rank", client.rank(),
                client.header->process.pid, directory_.string());

  if (!client.header->destination.empty()) {
    deliveries_->add(directory_, *client.header);
    if (!shipping_) {
      deliveries_->adopt_orphans(directory_, *client.header);
      shipping_.emplace("shipping", std::chrono::duration<double>(log_interval_),
                        [deliveries = deliveries_] { return deliveries->ship(); });
    }
    shipping_->run_now();
  }
  if (client.is_rank) start_watching(*client.header);
}

bool Agent::is_helper(const journal::Header& header) const {
  return header.attach || !header.parent_journal.empty() ||
         std::ranges::any_of(clients_, [&](const Client& other) {
           return other.is_live() &&
                  std::ranges::count(header.ancestors, other.header->process) > 0 &&
                  header.takes_place_of(*other.header);
         });
}

void Agent::start_watching(const journal::Header& rank) {
  const fs::path run_directory = rank.destination.empty() ? directory_ : fs::path(rank.destination);
  if (!journal_) {
    journal_ = AgentJournal::open(rank, directory_);
    if (!rank.destination.empty()) deliveries_->add(directory_, journal_->header());
    samplers_.emplace(journal_, rank.process.pid);
    stack_requests_.emplace(
        journal::run_folder_name(rank.project, rank.name),
        is_server_address(rank.destination) ? std::nullopt : std::optional(run_directory));
    source_lines_ = std::make_shared<SourceLines>(journal_);
    source_reading_.emplace("reading source lines", std::chrono::seconds(1),
                            [lines = source_lines_] {
                              lines->save();
                              return std::nullopt;
                            });
    samples_ = 0;
    sample();
  }
  if (!exports_ && environment("STEPWATCH_EXPORT"))
    exports_ = start_exporter_process(rank, directory_);
  if (exports_ && rank.rank.value_or(0) == 0) exports_->take_over_run_status();
  // Rank 0's node watches the others, and readers notice if that node itself goes silent. With a
  // server there is no need, as it notices any silent node.
  if (rank.rank.value_or(0) == 0 && rank.world_size.value_or(1) > 1 && !node_watch_ &&
      !is_server_address(rank.destination)) {
    const auto watch = std::make_shared<NodeWatch>(
        journal::journal_path(run_directory, rank).parent_path(), journal_, log_interval_);
    node_watch_.emplace("watching the other nodes", std::chrono::seconds(5), [watch] {
      watch->look(now_seconds());
      return std::nullopt;
    });
  }
}

void Agent::check_process(Client& client) {
  if (!client.is_live()) return;
  const ProcessId process = client.header->process;
  const auto stat = read_process_stat(process.pid);
  if (!stat || stat->start_ticks != process.start_ticks || stat->has_exited()) {
    record_death(client);
    retire(client);
  } else if (client.is_rank &&
             std::exchange(client.stopped, stat->is_stopped()) != stat->is_stopped()) {
    logging::info("rank {} was {}", client.rank(), client.stopped ? "stopped" : "continued");
    journal_->event(client.rank(), client.follower->step(),
                    client.stopped ? schema::event::kRankStopped : schema::event::kRankContinued,
                    {{"journal", client.header->id}});
  }
}

void Agent::record_death(Client& client) {
  if (!client.is_rank) return;
  const auto status = wait_status_of(client.header->process, client.pidfd);
  follow(client);
  if (client.follower->has_ended()) return;
  Json death{{"journal", client.header->id}, {"pid", client.header->process.pid}};
  if (status && WIFSIGNALED(*status)) death["signal"] = WTERMSIG(*status);
  if (status && WIFEXITED(*status)) death["exit_code"] = WEXITSTATUS(*status);
  if ((!status || death.value("signal", 0) == SIGKILL) && samplers_->saw_oom_kill(now_seconds())) {
    death["out_of_memory"] = true;
    death["memory"] = samplers_->memory_use_of(client.header->process.pid);
  }
  logging::warning("rank {} died without recording its end: {}", client.rank(), to_text(death));
  journal_->event(client.rank(), client.follower->step(), schema::event::kRankDied, death);
}

void Agent::retire(Client& client) {
  logging::debug("process {} is done", client.header->process.pid);
  client.gone = true;
  client.pidfd = Descriptor();
  deliveries_->mark_complete(client.header->id);
  if (shipping_) shipping_->run_now();
}

void Agent::follow(Client& client) {
  try {
    client.follower->follow(now_seconds());
    for (const schema::Frames& stack : client.follower->take_stacks())
      source_lines_->note(*client.header, stack);
  } catch (const std::exception& error) {
    // A journal that cannot be read now is no reason to stop watching its process.
    if (!std::exchange(client.cannot_be_followed, true))
      logging::warning("the journal of rank {} cannot be read: {}", client.rank(), error.what());
  }
}

void Agent::sample() {
  // The first samples come quickly, so that even a short job has its rates.
  const double now = now_seconds();
  next_sample_seconds_ = now + std::min(NodeSamplers::kIntervalSeconds, 0.25 * ++samples_);
  std::vector<NodeSamplers::Rank> ranks;
  for (Client& client : clients_) {
    check_process(client);
    if (!client.is_live() || !client.is_rank) continue;
    follow(client);
    ranks.push_back({&*client.header, client.follower->step(), client.follower->layout().gpu_uuid});
  }
  if (ranks.empty()) return;
  attend_to_standstill(now);
  try {
    samplers_->sample(ranks, now);
  } catch (const std::system_error& error) {
    // A folder of /sys or /proc changed while it was listed, which costs this one sample.
    logging::debug("a hardware sample is incomplete: {}", error.what());
  }
}

void Agent::pass_on_notices() {
  const auto listener =
      std::ranges::find_if(clients_, [](const Client& one) { return one.is_rank && one.socket; });
  if (!exports_) return;
  for (const std::string& line : exports_->take_notices())
    if (listener != clients_.end())
      protocol::send_text(listener->socket.get(), protocol::kNotice, line);
}

void Agent::acknowledge_deliveries() {
  const Deliveries::Failure failure = deliveries_->failure();
  for (Client& client : clients_) {
    // A rank that waits for its delivery is told why that fails. A failure that retrying cannot
    // mend, such as a wrong token, is told to one rank at once.
    const bool should_know =
        client.awaited_ticket || (failure.is_lasting && !warned_ && client.is_rank);
    if (should_know && !failure.reason.empty() && client.reported_failure != failure.reason) {
      warned_ = true;
      client.reported_failure = failure.reason;
      protocol::send_text(client.socket.get(), protocol::kFailure, failure.reason);
    }
    // The last rank also waits for the agent's own journal.
    if (client.awaited_ticket && deliveries_->is_done(client.header->id, *client.awaited_ticket) &&
        (!closed_ || deliveries_->empty())) {
      protocol::send_byte(client.socket.get(), protocol::kDelivered);
      client.awaited_ticket.reset();
    }
  }
  clients_.remove_if([](const Client& client) { return !client.socket && !client.is_live(); });
}

void Agent::close_journal() {
  closed_ = true;
  listener_ = Descriptor();
  if (!journal_) return;
  samplers_->take_last_gpu_events();
  source_reading_->run_now(std::chrono::milliseconds(500));
  journal_->close();
  deliveries_->mark_complete(journal_->header().id);
  if (shipping_) shipping_->run_now();
}

}  // namespace stepwatch::agent
