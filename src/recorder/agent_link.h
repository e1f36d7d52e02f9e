#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <mutex>
#include <string>

#include "base/file.h"
#include "journal/header.h"
#include "recorder/agent_protocol.h"

namespace stepwatch::recorder {

// False if STEPWATCH_AGENT is "off".
bool agent_is_wanted();

// A rank's connection to the agent of its node and run, which it starts if there is none.
// Thread-safe, and never throws: without an agent there is one warning, and recording goes on.
class AgentLink {
 public:
  static constexpr std::chrono::milliseconds kDeliveryDeadline{10'000};
  static constexpr std::chrono::milliseconds kGoodbyeDeadline{2'000};  // with nothing to deliver

  enum class Request { kNone, kStack, kStop };

  // `directory` is where the journal is written.
  AgentLink(const journal::Header& header, const fs::path& directory, double log_interval);

  void connect();

  // Replaces an agent that has died. Does not wait for the agent.
  Request poll();

  // Asks for a shipment now, and does not wait for it.
  void ask_to_ship_soon() const;

  // Waits until the journal is delivered, or says on stderr that it is not.
  void say_goodbye();

  // For a process that a signal is about to end: a scheduler may kill the agent with it.
  void await_delivery_in_handler();

  // Safe in a signal handler.
  void send_crash(std::string_view stacks) const;

  // Closes a forked child's copy of the socket, and takes no lock.
  void abandon_in_child();

 private:
  void reconnect();
  void disconnect();
  // -1 if there is none, or if the job has closed it.
  int socket() const;
  bool ask_and_wait(char request, std::chrono::milliseconds deadline);
  std::string reason() const;

  const fs::path directory_;
  const bool spooled_;
  const std::string address_;
  const std::string handshake_;
  std::mutex mutex_;
  // Not a Descriptor, since signal handlers read these.
  std::atomic<int> socket_{-1};
  std::atomic<uint64_t> socket_file_{0};
  std::array<char, protocol::kMaxTextBytes + 1> failure_{};  // the latest such packet
  int failures_in_a_row_ = 0;
  std::chrono::steady_clock::time_point connected_at_;
  bool given_up_ = !agent_is_wanted();
};

}  // namespace stepwatch::recorder
