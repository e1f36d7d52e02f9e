#include "recorder/agent_link.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "journal/layout.h"
#include "recorder/agent_protocol.h"
#include "recorder/agent_start.h"
#include "recorder/notice.h"

namespace stepwatch::recorder {
namespace {

// Pids mean something only within one namespace, and the protocol only within one release.
std::string address_for(const journal::Header& header, const fs::path& directory) {
  const std::string place =
      fmt::format("{}\n{}\n{}\n{}\n{}", directory.string(), header.destination, header.project,
                  header.machine.pid_namespace, header.version);
  return fmt::format("stepwatch-{}-{}", ::geteuid(), journal::run_folder_name(place, header.name));
}

}  // namespace

bool agent_is_wanted() { return environment("STEPWATCH_AGENT") != "off"; }

AgentLink::AgentLink(const journal::Header& header, const fs::path& directory, double log_interval)
    : directory_(directory),
      spooled_(!header.destination.empty()),
      address_(address_for(header, directory)),
      handshake_(to_text({{"header", parse_json(journal::encode(header))},
                          {"directory", directory.string()},
                          {"log_interval", log_interval}})) {}

void AgentLink::connect() {
  const std::scoped_lock lock(mutex_);
  reconnect();
}

void AgentLink::reconnect() {
  constexpr int kMaxFailuresInARow = 5;
  constexpr std::chrono::seconds kHealthyLife{10};
  disconnect();
  if (given_up_) return;
  const auto now = std::chrono::steady_clock::now();
  failures_in_a_row_ =
      now - std::exchange(connected_at_, now) < kHealthyLife ? failures_in_a_row_ + 1 : 0;
  try {
    if (failures_in_a_row_ > kMaxFailuresInARow) throw std::runtime_error("it keeps dying");
    Descriptor socket = connect_or_start_agent(address_);
    // If this fails the agent was just leaving, which the next poll sees.
    ::send(socket.get(), handshake_.data(), handshake_.size(), MSG_NOSIGNAL);
    socket_file_ = file_behind(socket.get());
    socket_ = socket.release();
  } catch (const std::exception& error) {
    given_up_ = true;
    notice(
        fmt::format("warning: no agent could start ({}); recording goes on, without hardware "
                    "readings and stacks{}",
                    error.what(), spooled_ ? ", and stays in the spool" : ""));
  }
}

int AgentLink::socket() const {
  const int number = socket_;
  return file_behind(number) == socket_file_ ? number : -1;
}

void AgentLink::disconnect() {
  const Descriptor closed(socket());
  socket_ = -1;
}

AgentLink::Request AgentLink::poll() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || socket_ < 0) return Request::kNone;
  // The packet is only peeked at, as it may be the kDelivered for which a signal handler waits.
  char byte = 0;
  const ssize_t size = ::recv(socket(), &byte, 1, MSG_DONTWAIT | MSG_PEEK);
  if (size == 0 || (size < 0 && errno != EAGAIN)) reconnect();
  if (size == 1 && (byte == protocol::kFailure || byte == protocol::kNotice)) {
    decltype(failure_) packet{};
    ::recv(socket(), packet.data(), packet.size() - 1, MSG_DONTWAIT);
    if (byte == protocol::kNotice) return notice(printable(&packet[1])), Request::kNone;
    failure_ = packet;
    notice(fmt::format("warning: this run is not being delivered{}; it is kept in {}", reason(),
                       directory_.string()));
  }
  if (size != 1 || (byte != protocol::kDumpStack && byte != protocol::kStopForHang))
    return Request::kNone;
  ::recv(socket(), &byte, 1, MSG_DONTWAIT);
  return byte == protocol::kDumpStack ? Request::kStack : Request::kStop;
}

bool AgentLink::ask_and_wait(char request, std::chrono::milliseconds deadline) {
  const int socket = this->socket();
  if (socket < 0 || !protocol::send_byte(socket, request)) return false;
  const int64_t end_ns = monotonic_ns() + std::chrono::nanoseconds(deadline).count();
  for (int64_t left_ns = 0; (left_ns = end_ns - monotonic_ns()) > 0;) {
    pollfd waiting{.fd = socket, .events = POLLIN, .revents = 0};
    if (::poll(&waiting, 1, static_cast<int>(left_ns / 1'000'000) + 1) != 1) continue;
    decltype(failure_) packet{};
    const ssize_t size = ::recv(socket, packet.data(), packet.size() - 1, MSG_DONTWAIT);
    if (packet[0] == protocol::kDelivered) return true;
    if (packet[0] == protocol::kFailure && request == protocol::kGoodbye) failure_ = packet;
    if (packet[0] == protocol::kNotice && request == protocol::kGoodbye)
      notice(printable(&packet[1]));
    if (size == 0 || (size < 0 && errno != EAGAIN)) return false;
  }
  return false;
}

void AgentLink::say_goodbye() {
  const std::scoped_lock lock(mutex_);
  const auto start = std::chrono::steady_clock::now();
  bool delivered =
      ask_and_wait(protocol::kGoodbye, spooled_ ? kDeliveryDeadline : kGoodbyeDeadline);
  const auto waited =
      std::chrono::ceil<std::chrono::milliseconds>(std::chrono::steady_clock::now() - start);
  if (!delivered && spooled_ && waited < kDeliveryDeadline) {
    reconnect();
    delivered = ask_and_wait(protocol::kGoodbye, kDeliveryDeadline - waited);
  }
  if (!delivered && spooled_) {
    notice(fmt::format(
        "warning: part of this run is undelivered{}; ship it with: stepwatch sync --spool {}",
        reason(), shell_word(directory_.string())));
  }
  given_up_ = true;
  disconnect();
}

std::string AgentLink::reason() const {
  return failure_[0] == '\0' ? "" : fmt::format(" ({})", printable(&failure_[1]));
}

void AgentLink::ask_to_ship_soon() const {
  if (spooled_) protocol::send_byte(socket(), protocol::kShipSoon);
}

void AgentLink::await_delivery_in_handler() {
  if (spooled_) ask_and_wait(protocol::kShipNow, kGoodbyeDeadline);
}

void AgentLink::send_crash(std::string_view stacks) const {
  char kind = protocol::kCrashed;
  iovec parts[] = {{&kind, 1}, {const_cast<char*>(stacks.data()), stacks.size()}};
  msghdr packet{};
  packet.msg_iov = parts;
  packet.msg_iovlen = std::size(parts);
  ::sendmsg(socket(), &packet, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void AgentLink::abandon_in_child() { disconnect(); }

}  // namespace stepwatch::recorder
