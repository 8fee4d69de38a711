#include "os/http_client.hpp"

#include <curl/curl.h>

#include <memory>

namespace gpuward::os {
namespace {

constexpr size_t kBodyLimit = size_t{64} << 20;

size_t append_body(char* data, size_t, size_t size, void* target) {
  auto& body = *static_cast<std::string*>(target);
  if (body.size() + size > kBodyLimit) return 0;
  body.append(data, size);
  return size;
}

}  // namespace

Result<std::string> http_get(const std::string& url, Deadline deadline) {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(started == CURLE_OK ? curl_easy_init() : nullptr,
                                                    curl_easy_cleanup);
  if (!curl) return failure("cannot start libcurl");
  std::string body;
  curl_easy_setopt(curl.get(), CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl.get(), CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl.get(), CURLOPT_PROXY, "");
  curl_easy_setopt(curl.get(), CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_TIMEOUT_MS, static_cast<long>(std::max(1, deadline.poll_timeout())));
  curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, append_body);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, &body);
  const CURLcode result = curl_easy_perform(curl.get());
  if (result == CURLE_WRITE_ERROR) return failure("{} answered with more than {} MiB", url, kBodyLimit >> 20);
  if (result != CURLE_OK) return failure("cannot reach {}: {}", url, curl_easy_strerror(result));
  long status = 0;
  curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &status);
  if (status / 100 != 2) return failure("{} answered {}", url, status);
  return body;
}

}  // namespace gpuward::os
