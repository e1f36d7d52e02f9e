#include "server/listener.h"

#include <poll.h>
#include <sys/resource.h>

#include <utility>
// Boost 1.74 uses std::exchange without including the above.
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/beast/core.hpp>
#include <boost/beast/http.hpp>
#include <boost/beast/ssl.hpp>

#include "base/log.h"
#include "base/text.h"
#include "server/workers.h"

namespace stepwatch::server {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
using asio::ip::tcp;
using beast::error_code;

namespace {

constexpr uint32_t kMaxHeaderBytes = 16 << 10;
constexpr size_t kMaxBodyBytesInAll = 256 << 20;
// Connections past the limit are kept long enough to be told so, up to this many.
constexpr size_t kMaxRefusedConnections = 128;
constexpr std::chrono::seconds kRefusalTime{2};

}  // namespace

// Only the thread in `run` touches this.
struct Listener::State {
  Settings settings;
  asio::io_context io{1};
  tcp::acceptor acceptor{io};
  asio::steady_timer pause{io};
  asio::signal_set signals{io, SIGINT, SIGTERM};
  std::optional<asio::ssl::context> tls;
  Handler* handler = nullptr;
  size_t connections = 0;
  size_t body_bytes = 0;
  Workers ingest{io, {.threads = 16, .threads_for_a_subject = 16, .requests = 4096}};
  Workers read{io, {.threads = 8, .threads_for_a_subject = 4, .requests = 256}};
  Workers sql{io, {.threads = 4, .threads_for_a_subject = 2, .requests = 16}};

  Workers& workers_of(Lane lane) {
    return lane == Lane::kIngest ? ingest : lane == Lane::kRead ? read : sql;
  }
  void accept();
};

namespace {

template <typename Stream>
class Connection : public std::enable_shared_from_this<Connection<Stream>> {
 public:
  template <typename... Arguments>
  explicit Connection(Listener::State& state, Arguments&&... arguments)
      : state_(state),
        stream_(std::forward<Arguments>(arguments)...),
        is_one_too_many_(++state.connections > state.settings.max_connections) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() {
    --state_.connections;
    state_.body_bytes -= reserved_bytes_;
  }

  void start() {
    if constexpr (std::is_same_v<Stream, beast::tcp_stream>) {
      read_head();
    } else {
      allow_idle_periods(1);
      stream_.async_handshake(asio::ssl::stream_base::server,
                              [self = this->shared_from_this()](error_code error) {
                                if (!error) self->read_head();
                              });
    }
  }

 private:
  // One handler type for all operations keeps the compiler's work down.
  std::function<void(error_code, size_t)> then(void (Connection::*next)(error_code)) {
    return [self = this->shared_from_this(), next](error_code error, size_t) {
      ((*self).*next)(error);
    };
  }

  void allow_idle_periods(double periods) {
    const std::chrono::duration<double> idle(state_.settings.idle_seconds * periods);
    beast::get_lowest_layer(stream_).expires_after(
        is_one_too_many_ ? kRefusalTime : std::chrono::ceil<std::chrono::milliseconds>(idle));
  }

  void read_head() {
    request_ = {};
    parser_.emplace();
    parser_->header_limit(kMaxHeaderBytes);
    parser_->body_limit(UINT64_MAX);
    allow_idle_periods(1);
    http::async_read_header(stream_, buffer_, *parser_, then(&Connection::on_head));
  }

  void on_head(error_code error) {
    if (error) return refuse_unreadable(error);
    const auto& head = parser_->get();
    const std::string target(head.target());
    const auto [path, query] = cut_at(target, '?');
    request_ = {std::string(head.method_string()), std::string(path), std::string(query)};
    for (const auto& field : head)
      request_.headers[lower(std::string(field.name_string()))] = std::string(field.value());
    try {
      admit();
    } catch (const Refusal& refusal) {
      logging::info("refused {} {}: {}", request_.method, request_.path, refusal.what());
      return send(refusal.response());
    }
    allow_idle_periods(4);
    if (lower(request_.header("expect")) != "100-continue") return read_body({});
    static constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";
    asio::async_write(stream_, asio::buffer(kContinue), then(&Connection::read_body));
  }

  void admit() {
    if (is_one_too_many_)
      throw Refusal(503, fmt::format("the server has its limit of {} connections",
                                     state_.settings.max_connections));
    admission_ = state_.handler->admit(request_);
    const uint64_t bytes =
        parser_->chunked() ? admission_.max_body_bytes : parser_->content_length().value_or(0);
    if (bytes > admission_.max_body_bytes) throw too_large();
    if (state_.body_bytes + bytes > kMaxBodyBytesInAll)
      throw Refusal(503, "the server is busy; try again");
    state_.body_bytes += reserved_bytes_ = bytes;
    parser_->body_limit(admission_.max_body_bytes);
  }

  Refusal too_large() const {
    return {413, fmt::format("this request's body may have {} bytes at most",
                             admission_.max_body_bytes)};
  }

  void refuse_unreadable(error_code error) {
    if (error == http::error::header_limit) {
      send(Refusal(431, fmt::format("a header may have {} bytes at most", kMaxHeaderBytes))
               .response());
    } else if (error == http::error::body_limit) {
      send(too_large().response());
    } else if (error.category() == make_error_code(http::error::bad_method).category() &&
               error != http::error::end_of_stream) {
      send(Refusal(400, "that is not HTTP: " + error.message()).response());
    }
  }

  void read_body(error_code error) {
    if (error) return;
    if (parser_->is_done()) return on_body({});
    http::async_read(stream_, buffer_, *parser_, then(&Connection::on_body));
  }

  void on_body(error_code error) {
    if (error) return refuse_unreadable(error);
    request_.body = std::move(parser_->get().body());
    if (admission_.lane == Lane::kInstant) return send(state_.handler->respond(request_));
    Workers& workers = state_.workers_of(admission_.lane);
    if (workers.is_full())
      return send(
          Refusal(503, "the server has too many requests like this one; try again").response());
    request_.client_has_left = [socket =
                                    beast::get_lowest_layer(stream_).socket().native_handle()] {
      pollfd watched{socket, POLLRDHUP, 0};
      return ::poll(&watched, 1, 0) > 0;
    };
    const auto response = std::make_shared<Response>();
    workers.add(
        {admission_.subject, [this, response] { *response = state_.handler->respond(request_); },
         [self = this->shared_from_this(), response] { self->send(std::move(*response)); }});
  }

  void send(Response response) {
    state_.body_bytes -= std::exchange(reserved_bytes_, 0);
    std::string().swap(request_.body);
    response_ = {static_cast<http::status>(response.status), 11, std::move(response.body)};
    response_.set(http::field::content_type, response.type);
    response_.set(http::field::cache_control, "no-store");
    response_.set("X-Content-Type-Options", "nosniff");
    for (const auto& [name, value] : response.headers) response_.set(name, value);
    response_.keep_alive(parser_->is_done() && parser_->keep_alive() && !is_one_too_many_);
    response_.prepare_payload();
    if (request_.method == "HEAD") response_.body().clear();
    allow_idle_periods(4);
    http::async_write(stream_, response_, then(&Connection::on_sent));
  }

  void on_sent(error_code error) {
    if (error) return;
    std::string().swap(response_.body());
    if (response_.keep_alive()) return read_head();
    beast::get_lowest_layer(stream_).socket().shutdown(
        tcp::socket::shutdown_send, error);  // NOLINT(bugprone-unused-return-value)
    beast::get_lowest_layer(stream_).expires_after(kRefusalTime);
    drain({});
  }

  // Closing with bytes unread would reset the connection, and the client would miss the answer.
  void drain(error_code error) {
    if (error) return;
    buffer_.clear();
    beast::get_lowest_layer(stream_).async_read_some(buffer_.prepare(64 << 10),
                                                     then(&Connection::drain));
  }

  Listener::State& state_;
  Stream stream_;
  const bool is_one_too_many_;
  beast::flat_buffer buffer_{128 << 10};
  std::optional<http::request_parser<http::string_body>> parser_;
  Request request_;
  Handler::Admission admission_{};
  size_t reserved_bytes_ = 0;
  http::response<http::string_body> response_;
};

void allow_many_files() {
  rlimit files{};
  if (::getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
}

}  // namespace

void Listener::State::accept() {
  acceptor.async_accept([this](error_code error, tcp::socket socket) {
    if (error) {  // such as no descriptor left
      pause.expires_after(std::chrono::milliseconds(100));
      return pause.async_wait([this](error_code) { accept(); });
    }
    accept();
    if (connections >= settings.max_connections + kMaxRefusedConnections) return;
    socket.set_option(tcp::no_delay(true), error);  // NOLINT(bugprone-unused-return-value)
    if (tls) {
      std::make_shared<Connection<beast::ssl_stream<beast::tcp_stream>>>(*this, std::move(socket),
                                                                         *tls)
          ->start();
    } else {
      std::make_shared<Connection<beast::tcp_stream>>(*this, std::move(socket))->start();
    }
  });
}

Listener::Listener(const Settings& settings) : state_(std::make_unique<State>()) {
  state_->settings = settings;
  allow_many_files();
  try {
    if (!settings.certificate.empty()) {
      asio::ssl::context& tls = state_->tls.emplace(asio::ssl::context::tls_server);
      SSL_CTX_set_min_proto_version(tls.native_handle(), TLS1_2_VERSION);
      tls.use_certificate_chain_file(settings.certificate);
      tls.use_private_key_file(
          settings.private_key.empty() ? settings.certificate : settings.private_key,
          asio::ssl::context::pem);
    }
  } catch (const boost::system::system_error& error) {
    fail("cannot use the certificate and its key: {}", error.what());
  }
  try {
    const tcp::endpoint endpoint =
        *tcp::resolver(state_->io).resolve(settings.host, std::to_string(settings.port)).begin();
    state_->acceptor = tcp::acceptor(state_->io, endpoint);
  } catch (const boost::system::system_error& error) {
    fail("cannot listen on {} port {}: {}; choose with --host and --port", settings.host,
         settings.port, error.code().message());
  }
}

Listener::~Listener() = default;

uint16_t Listener::port() const { return state_->acceptor.local_endpoint().port(); }
bool Listener::is_loopback() const {
  return state_->acceptor.local_endpoint().address().is_loopback();
}

void Listener::run(Handler& handler) {
  state_->handler = &handler;
  state_->signals.async_wait([this](error_code, int) { state_->io.stop(); });
  state_->accept();
  state_->io.run();
}

}  // namespace stepwatch::server
