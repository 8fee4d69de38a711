#include "os/http_server.hpp"

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <list>
#include <thread>

#include "core/text.hpp"

namespace gpuward::os {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using boost::system::error_code;
using tcp = asio::ip::tcp;

constexpr auto kIdleTimeout = std::chrono::seconds(90);
constexpr uint32_t kHeaderLimit = 16384;
constexpr uint64_t kBodyLimit = 16384;
// Well below the usual 1,024 descriptors: clients must not starve the collectors of them.
constexpr size_t kConnectionLimit = 128;

Result<tcp::endpoint> parse_endpoint(std::string_view address) {
  const size_t colon = address.rfind(':');
  const auto port = colon == address.npos ? std::nullopt : to_number<uint16_t>(address.substr(colon + 1));
  auto host = address.substr(0, colon);
  if (host.ends_with(']') && take(host, "[")) host.remove_suffix(1);
  error_code error;
  const auto ip = asio::ip::make_address(host.empty() ? "0.0.0.0" : host == "localhost" ? "127.0.0.1" : host, error);
  if (!port || error)
    return failure("cannot listen on \"{}\": give an IP address and a port, as 127.0.0.1:10400", address);
  return tcp::endpoint(ip, *port);
}

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(tcp::socket socket, const HttpServer::Handler& handler)
      : socket_(std::move(socket)), timer_(socket_.get_executor()), handler_(handler) {}

  void read() {
    timer_.expires_after(kIdleTimeout);
    timer_.async_wait([weak = weak_from_this()](error_code cancelled) {
      if (const auto self = weak.lock(); self && !cancelled) self->close();
    });
    parser_.emplace();
    parser_->header_limit(kHeaderLimit);
    parser_->body_limit(kBodyLimit);
    http::async_read(socket_, buffer_, *parser_, [self = shared_from_this()](error_code error, size_t) {
      if (!error) {
        self->answer();
      } else if (error.category() == error_code(http::error::bad_method).category() &&
                 error != http::error::end_of_stream) {
        self->write({.status = 400, .body = "Bad request: " + error.message() + "\n"}, false, false);
      }
    });
  }

  void close() {
    error_code ignored;
    socket_.close(ignored);
  }

  auto idle_until() const { return timer_.expiry(); }

 private:
  void answer() {
    const auto& request = parser_->get();
    const bool head_only = request.method() == http::verb::head;
    const std::string target(request.target());
    HttpResponse reply;
    try {
      reply = handler_({head_only ? "GET" : std::string(request.method_string()), target.substr(0, target.find('?'))});
    } catch (const std::exception& error) {
      reply = {.status = 500, .body = std::string(error.what()) + "\n"};
    }
    write(std::move(reply), request.keep_alive(), head_only);
  }

  void write(HttpResponse reply, bool keep_alive, bool head_only) {
    response_ = {};
    response_.result(static_cast<unsigned>(reply.status));
    response_.set(http::field::content_type, reply.content_type);
    response_.keep_alive(keep_alive);
    response_.content_length(reply.body.size());
    if (!head_only) response_.body() = std::move(reply.body);
    http::async_write(socket_, response_, [self = shared_from_this(), keep_alive](error_code error, size_t) {
      self->response_ = {};
      if (!error && keep_alive) self->read();
    });
  }

  tcp::socket socket_;
  asio::steady_timer timer_;
  const HttpServer::Handler& handler_;
  boost::beast::flat_buffer buffer_;
  std::optional<http::request_parser<http::string_body>> parser_;
  http::response<http::string_body> response_;
};

}  // namespace

struct HttpServer::State {
  Handler handler;
  asio::io_context context{1};
  tcp::acceptor acceptor{context};
  asio::steady_timer retry{context};
  std::list<std::weak_ptr<Connection>> connections;
  std::thread thread;

  void accept() {
    acceptor.async_accept([this](error_code error, tcp::socket socket) {
      if (error) {
        retry.expires_after(std::chrono::milliseconds(100));
        retry.async_wait([this](error_code) { accept(); });
        return;
      }
      make_room();
      socket.set_option(tcp::no_delay(true), error);
      const auto connection = std::make_shared<Connection>(std::move(socket), handler);
      connections.push_back(connection);
      connection->read();
      accept();
    });
  }

  // The longest idle connection gives way, so that holding sockets open cannot lock a scraper out.
  void make_room() {
    connections.remove_if([](const auto& each) { return each.expired(); });
    if (connections.size() < kConnectionLimit) return;
    const auto idlest = std::ranges::min_element(connections, {}, [](auto& each) { return each.lock()->idle_until(); });
    idlest->lock()->close();
    connections.erase(idlest);
  }
};

HttpServer::HttpServer(std::unique_ptr<State> state) : state_(std::move(state)) {}
HttpServer::HttpServer(HttpServer&&) noexcept = default;

HttpServer::~HttpServer() {
  if (!state_) return;
  state_->context.stop();
  state_->thread.join();
}

Result<HttpServer> HttpServer::start(const std::string& address, Handler handler) {
  const auto endpoint = parse_endpoint(address);
  if (!endpoint) return failure(endpoint);
  auto state = std::make_unique<State>();
  state->handler = std::move(handler);
  try {
    state->acceptor = tcp::acceptor(state->context, *endpoint);
  } catch (const boost::system::system_error& error) {
    return failure("cannot listen on {}: {}", address, error.code().message());
  }
  state->accept();
  state->thread = std::thread([context = &state->context] { context->run(); });
  return HttpServer(std::move(state));
}

std::string HttpServer::address() const {
  const auto endpoint = state_->acceptor.local_endpoint();
  const std::string host = endpoint.address().to_string();
  return fmt::format("{}:{}", endpoint.address().is_v6() ? "[" + host + "]" : host, endpoint.port());
}

}  // namespace gpuward::os
