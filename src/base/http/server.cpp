#include "base/http/server.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>
#include <deque>
#include <future>
#include <list>
#include <thread>

#include "base/http/client.hpp"
#include "base/os/clock.hpp"
#include "base/os/files.hpp"
#include "base/os/log.hpp"
#include "base/os/secrets.hpp"
#include "base/os/socket_owner.hpp"

namespace gpuward::os {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using boost::system::error_code;
using tcp = asio::ip::tcp;

constexpr auto kIdleTimeout = std::chrono::seconds(90);
constexpr uint32_t kHeaderLimit = 16384;
constexpr uint64_t kSmallBody = 16384;
constexpr int kBackgroundNiceness = 5;
constexpr size_t kMaxWaitingBytes = size_t{128} << 20;

Result<tcp::endpoint> parse_endpoint(std::string_view address) {
  const size_t colon = address.rfind(':');
  const auto port = colon == address.npos ? std::nullopt : to_number<uint16_t>(address.substr(colon + 1));
  auto host = address.substr(0, colon);
  if (host.ends_with(']') && take(host, "[")) host.remove_suffix(1);
  error_code error;
  const auto ip = asio::ip::make_address(host.empty() ? "0.0.0.0" : host == "localhost" ? "127.0.0.1" : host, error);
  if (!port || error)
    return failure("cannot listen on \"{}\": give an IP address and a port, such as 127.0.0.1:10400", address);
  return tcp::endpoint(ip, *port);
}

// A socket with or without TLS, as one type, so that Beast's templates are compiled once.
class Stream {
 public:
  using executor_type = tcp::socket::executor_type;
  using Done = std::function<void(error_code, size_t)>;

  Stream(tcp::socket plain, asio::ssl::context* context) : socket(std::move(plain)) {
    if (context) tls.emplace(socket, *context);
  }
  executor_type get_executor() { return socket.get_executor(); }

  template <class Buffers, class Handler>
  void async_read_some(const Buffers& buffers, Handler handler) {
    const asio::mutable_buffer first = *asio::buffer_sequence_begin(buffers);
    tls ? tls->async_read_some(first, erased(std::move(handler)))
        : socket.async_read_some(first, erased(std::move(handler)));
  }
  template <class Buffers, class Handler>
  void async_write_some(const Buffers& buffers, Handler handler) {
    // The headers come in many small pieces, which TLS would send one by one.
    outgoing_.resize(std::min<size_t>(asio::buffer_size(buffers), 65536));
    asio::buffer_copy(asio::buffer(outgoing_), buffers);
    const asio::const_buffer bytes = asio::buffer(outgoing_);
    tls ? tls->async_write_some(bytes, erased(std::move(handler)))
        : socket.async_write_some(bytes, erased(std::move(handler)));
  }
  void release_memory() { std::string().swap(outgoing_); }

  tcp::socket socket;
  std::optional<asio::ssl::stream<tcp::socket&>> tls;

 private:
  template <class Handler>
  static Done erased(Handler handler) {
    return [shared = std::make_shared<Handler>(std::move(handler))](error_code error, size_t size) {
      (*shared)(error, size);
    };
  }

  std::string outgoing_;
};

struct Service {
  HttpServer::Handler handler;
  HttpOptions options;
  std::optional<asio::ssl::context> tls;
  size_t waiting_bytes = 0;  // The size of the request bodies that workers have not finished with.
  asio::io_context context{1};
  std::deque<asio::thread_pool> pools;
};

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(tcp::socket socket, Service& service)
      : stream_(std::move(socket), service.tls ? &*service.tls : nullptr),
        timer_(stream_.get_executor()),
        service_(service) {}

  void start() {
    if (!stream_.tls) return read();
    restart_idle_timer();
    stream_.tls->async_handshake(asio::ssl::stream_base::server, [self = shared_from_this()](error_code error) {
      if (!error) self->read();
    });
  }

  // The descriptor stays ours until the last handler is done with it.
  void close() {
    error_code ignored;
    stream_.socket.shutdown(tcp::socket::shutdown_both, ignored);
  }

  auto idle_until() const { return timer_.expiry(); }

 private:
  void restart_idle_timer() {
    timer_.expires_after(kIdleTimeout);
    timer_.async_wait([weak = weak_from_this()](error_code cancelled) {
      if (const auto self = weak.lock(); self && !cancelled) self->close();
    });
  }

  Stream::Done then(void (Connection::*next)()) {
    return [self = shared_from_this(), next](error_code error, size_t) {
      if (!error) return (*self.*next)();
      if (error.category() != error_code(http::error::bad_method).category() || error == http::error::end_of_stream)
        return;
      self->write(
          {.status = error == http::error::body_limit ? 413 : 400, .body = "Bad request: " + error.message() + "\n"},
          false);
    };
  }

  void read() {
    restart_idle_timer();
    parser_.emplace();
    parser_->header_limit(kHeaderLimit);
    parser_->body_limit(std::max(kSmallBody, service_.options.large_body));
    http::async_read_header(stream_, buffer_, *parser_, then(&Connection::read_body));
  }

  void read_body() {
    parse_headers();
    const bool is_large = parser_->chunked() || parser_->content_length().value_or(0) > kSmallBody;
    if (!is_large || !service_.options.refuse_large_body) return read_rest();
    run_in_pool(
        [this] { return service_.options.refuse_large_body(request_); },
        [this](std::optional<HttpResponse> refusal) { refusal ? write(std::move(*refusal), false) : read_rest(); });
  }

  void read_rest() {
    if (parser_->is_done()) return answer();
    buffer_.reserve(kSmallBody);  // Beast reads only as much as there is room for.
    http::async_read(stream_, buffer_, *parser_, then(&Connection::answer));
  }

  void parse_headers() {
    const auto& head = parser_->get();
    const std::string target(head.target());
    request_ = {};
    request_.method = head.method() == http::verb::head ? "GET" : std::string(head.method_string());
    request_.path = target.substr(0, target.find('?'));
    for (const auto pair : split(after(target, "?").value_or(""), '&')) {
      if (!pair.empty())
        request_.query[url_decoded(pair.substr(0, pair.find('=')))] = url_decoded(after(pair, "=").value_or(""));
    }
    for (const auto& field : head)
      request_.headers[lower(std::string(field.name_string()))] = std::string(field.value());
    request_.local_peer = [this, socket = stream_.socket.native_handle()] {
      if (!peer_) peer_ = owner_of_peer(socket);
      return peer_;
    };
    request_.peer_address = [socket = stream_.socket.native_handle()]() -> std::optional<Address> {
      sockaddr_in6 peer{};
      socklen_t size = sizeof peer;
      if (getpeername(socket, reinterpret_cast<sockaddr*>(&peer), &size) != 0) return std::nullopt;
      return address_of(reinterpret_cast<const sockaddr&>(peer));
    };
    request_.is_abandoned = [socket = stream_.socket.native_handle()] {
      pollfd state{.fd = socket, .events = POLLRDHUP};
      return poll(&state, 1, 0) > 0;
    };
    request_.defer = [this] { return defer(); };
    request_.received_at = uptime();
  }

  HttpResponder defer() {
    is_deferred_ = true;
    return [self = shared_from_this()](HttpResponse reply) {
      asio::post(self->service_.context, [self, reply = std::move(reply)]() mutable {
        self->deferred_reply_ = std::move(reply);
        self->write_deferred();
      });
    };
  }

  // The response may be ready before the handler has returned, and the handler still reads the request.
  void write_deferred() {
    if (is_in_handler_ || !deferred_reply_) return;
    is_deferred_ = false;
    write(*std::exchange(deferred_reply_, std::nullopt), parser_->keep_alive());
  }

  using Make = std::function<std::optional<HttpResponse>()>;

  static std::optional<HttpResponse> guarded(const Make& make) {
    try {
      return make();
    } catch (const std::exception& error) {
      return HttpResponse{.status = 500, .body = std::string(error.what()) + "\n"};
    }
  }

  // Runs `make` in the request's pool, and then `finish` on the server's own thread.
  void run_in_pool(Make make, std::function<void(std::optional<HttpResponse>)> finish) {
    if (service_.pools.empty()) return finish(guarded(make));
    const size_t pool = service_.options.pool_of ? service_.options.pool_of(request_) : 0;
    asio::post(service_.pools[pool],
               [self = shared_from_this(), pool, make = std::move(make), finish = std::move(finish)]() mutable {
                 if (self->service_.options.pools[pool].is_background)
                   setpriority(PRIO_PROCESS, os::thread_id(), kBackgroundNiceness);
                 auto reply = guarded(make);
                 auto& context = self->service_.context;
                 asio::post(context, [self = std::move(self), finish = std::move(finish),
                                      reply = std::move(reply)]() mutable { finish(std::move(reply)); });
               });
  }

  void answer() {
    request_.body = std::move(parser_->get().body());
    // If the handlers stall, clients that give up and try again must not fill the memory.
    if (request_.body.size() > kSmallBody && service_.waiting_bytes + request_.body.size() > kMaxWaitingBytes)
      return write({503, "application/json", "{\"error\":\"the server is behind; try again later\"}\n"}, true);
    service_.waiting_bytes += request_.body.size();
    timer_.expires_at(asio::steady_timer::time_point::max());
    is_in_handler_ = true;
    run_in_pool([this] { return service_.handler(request_); },
                [this](std::optional<HttpResponse> reply) {
                  service_.waiting_bytes -= request_.body.size();
                  is_in_handler_ = false;
                  is_deferred_ ? write_deferred() : write(std::move(*reply), parser_->keep_alive());
                });
  }

  void write(HttpResponse reply, bool keep_alive) {
    restart_idle_timer();
    request_ = {};
    response_ = {};
    response_.result(static_cast<unsigned>(reply.status));
    response_.set(http::field::content_type, reply.content_type);
    for (const auto& [name, value] : reply.headers) response_.set(name, value);
    response_.keep_alive(keep_alive);
    response_.content_length(reply.body.size());
    if (parser_->get().method() != http::verb::head) response_.body() = std::move(reply.body);
    http::async_write(stream_, response_, [self = shared_from_this(), keep_alive](error_code error, size_t) {
      std::string().swap(self->response_.body());
      self->stream_.release_memory();
      self->buffer_.shrink_to_fit();
      if (!error && keep_alive) self->read();
    });
  }

  Stream stream_;
  asio::steady_timer timer_;
  Service& service_;
  boost::beast::flat_buffer buffer_;
  std::optional<http::request_parser<http::string_body>> parser_;
  HttpRequest request_;
  http::response<http::string_body> response_;
  std::optional<uid_t> peer_;
  bool is_in_handler_ = false;
  bool is_deferred_ = false;
  std::optional<HttpResponse> deferred_reply_;
};

Result<> set_up_tls(Service& service) {
  const HttpOptions& options = service.options;
  auto& tls = service.tls.emplace(asio::ssl::context::tls_server);
  SSL_CTX_set_min_proto_version(tls.native_handle(), TLS1_2_VERSION);
  if (const auto hidden = make_private(options.tls_key); !hidden) return hidden;
  for (const auto& path : {options.tls_certificate, options.tls_key}) {
    if (const auto readable = read_file(path); !readable) return failure(readable);
  }
  error_code error;
  tls.set_password_callback([](size_t, auto) { return std::string(); });  // Never ask on a terminal.
  if (tls.use_certificate_chain_file(options.tls_certificate, error))
    return failure("{} is not a certificate in PEM form ({})", options.tls_certificate, error.message());
  if (tls.use_private_key_file(options.tls_key, asio::ssl::context::pem, error) ||
      SSL_CTX_check_private_key(tls.native_handle()) != 1)
    return failure("{} is not that certificate's key in unencrypted PEM form", options.tls_key);
  return {};
}

}  // namespace

struct HttpServer::State : Service {
  tcp::acceptor acceptor{context};
  asio::steady_timer retry{context};
  std::list<std::weak_ptr<Connection>> connections;
  size_t prune_at = 0;
  std::thread thread;

  // An exception closes only the connection that raised it.
  void run() {
    while (!context.stopped()) {
      try {
        context.run();
      } catch (const std::exception& error) {
        log_error("closed an HTTP connection after an internal error: {}", error.what());
      }
    }
  }

  void accept() {
    acceptor.async_accept([this](error_code error, tcp::socket socket) {
      if (error) {
        retry.expires_after(std::chrono::milliseconds(100));
        retry.async_wait([this](error_code) { accept(); });
        return;
      }
      accept();
      make_room();
      socket.set_option(tcp::no_delay(true), error);
      const auto connection = std::make_shared<Connection>(std::move(socket), *this);
      connections.push_back(connection);
      connection->start();
    });
  }

  // Closes the longest idle connection, so that holding sockets open cannot lock a scraper out.
  void make_room() {
    // A connection's memory lasts as long as its entry here.
    if (connections.size() < std::min(options.connections, prune_at)) return;
    connections.remove_if([](const auto& each) { return each.expired(); });
    prune_at = connections.size() + connections.size() / 8 + 16;
    if (connections.size() < options.connections) return;
    const auto longest_idle =
        std::ranges::min_element(connections, {}, [](auto& each) { return each.lock()->idle_until(); });
    longest_idle->lock()->close();
    connections.erase(longest_idle);
  }
};

HttpServer::HttpServer(std::unique_ptr<State> state) : state_(std::move(state)) {}
HttpServer::HttpServer(HttpServer&&) noexcept = default;

HttpServer::~HttpServer() {
  if (!state_) return;
  state_->context.stop();
  state_->thread.join();
}

Result<Fd> HttpServer::listen(const std::string& address, bool shares_port) {
  const auto endpoint = parse_endpoint(address);
  if (!endpoint) return failure(endpoint);
  Fd listener(socket(endpoint->protocol().family(), SOCK_STREAM | SOCK_CLOEXEC, 0));
  const auto set = [&](int option, int value) {
    return setsockopt(listener.get(), SOL_SOCKET, option, &value, sizeof value) == 0;
  };
  if (!listener || !set(SO_REUSEADDR, 1) || !set(SO_REUSEPORT, shares_port) ||
      bind(listener.get(), endpoint->data(), static_cast<socklen_t>(endpoint->size())) != 0 ||
      ::listen(listener.get(), SOMAXCONN) != 0 || !set(SO_REUSEPORT, 0))
    return failure("cannot listen on {}: {}", address, last_error());
  return listener;
}

Result<HttpServer> HttpServer::start(const std::string& address, Handler handler, HttpOptions options) {
  auto socket = listen(address);
  if (!socket) return failure(socket);
  return start(std::move(*socket), std::move(handler), std::move(options));
}

Result<HttpServer> HttpServer::start(Fd socket, Handler handler, HttpOptions options) {
  auto state = std::make_unique<State>();
  state->handler = std::move(handler);
  state->options = std::move(options);
  if (!state->options.tls_certificate.empty()) {
    if (const auto ready = set_up_tls(*state); !ready) return failure(ready);
  }
  int family = 0;
  socklen_t size = sizeof family;
  getsockopt(socket.get(), SOL_SOCKET, SO_DOMAIN, &family, &size);
  // Asio closes the descriptor that it is given.
  error_code error;
  if (state->acceptor.assign(family == AF_INET6 ? tcp::v6() : tcp::v4(), fcntl(socket.get(), F_DUPFD_CLOEXEC, 0),
                             error))
    return failure("cannot accept connections: {}", error.message());
  for (const HttpPool& pool : state->options.pools) state->pools.emplace_back(pool.threads);
  state->accept();
  state->thread = std::thread([served = state.get()] { served->run(); });
  return HttpServer(std::move(state));
}

Result<> HttpServer::check(const std::string& address, HttpOptions options) {
  Service service{.options = std::move(options)};
  if (const auto endpoint = parse_endpoint(address); !endpoint) return failure(endpoint);
  return service.options.tls_certificate.empty() ? Result<>() : set_up_tls(service);
}

void HttpServer::ping() const {
  const auto wait_for = [](auto& executor) {
    const auto promise = std::make_shared<std::promise<void>>();
    const auto has_run = promise->get_future();
    asio::post(executor, [promise] { promise->set_value(); });
    has_run.wait();
  };
  wait_for(state_->context);
  if (!state_->pools.empty()) wait_for(state_->pools.front());
}

bool HttpServer::is_loopback(const std::string& address) {
  const auto endpoint = parse_endpoint(address);
  return endpoint && endpoint->address().is_loopback();
}

std::string HttpServer::address() const {
  const auto endpoint = state_->acceptor.local_endpoint();
  if (endpoint.address().is_unspecified()) return fmt::format("{}:{}", short_hostname(), endpoint.port());
  const std::string host = endpoint.address().to_string();
  return fmt::format("{}:{}", endpoint.address().is_v6() ? "[" + host + "]" : host, endpoint.port());
}

}  // namespace gpuward::os
