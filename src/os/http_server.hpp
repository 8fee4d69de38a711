#pragma once

#include <functional>
#include <memory>
#include <string>

#include "core/result.hpp"

namespace gpuward::os {

struct HttpRequest {
  std::string method;
  std::string path;  // Without the query.
};

struct HttpResponse {
  int status = 200;
  std::string content_type = "text/plain; charset=utf-8";
  std::string body;
};

// HTTP/1.1 on one thread of its own, which also runs the handler. Slow and idle clients cost a socket, not a thread.
class HttpServer {
 public:
  using Handler = std::function<HttpResponse(const HttpRequest&)>;

  // `address` is IPV4:PORT, [IPV6]:PORT or :PORT for every IPv4 address. Port 0 takes a free one.
  static Result<HttpServer> start(const std::string& address, Handler handler);

  HttpServer(HttpServer&&) noexcept;
  ~HttpServer();

  std::string address() const;

 private:
  struct State;
  explicit HttpServer(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace gpuward::os
