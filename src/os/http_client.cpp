#include "os/http_client.hpp"

#include <curl/curl.h>

#include "os/text_source.hpp"

namespace gpuward::os {
namespace {

constexpr size_t kBodyLimit = size_t{256} << 20;

size_t append_body(char* data, size_t, size_t size, void* target) {
  auto& body = *static_cast<std::string*>(target);
  if (body.size() + size > kBodyLimit) return 0;
  body.append(data, size);
  return size;
}

void set_pem(CURL* curl, CURLoption as_path, CURLoption as_text, std::string& pem) {
  curl_blob blob{pem.data(), pem.size(), CURL_BLOB_COPY};
  if (contains(pem, "-----BEGIN ")) {
    curl_easy_setopt(curl, as_text, &blob);
  } else if (!pem.empty()) {
    curl_easy_setopt(curl, as_path, pem.c_str());
  }
}

}  // namespace

Result<HttpClient::Reply> HttpClient::send(const Call& call, Deadline deadline) {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (!curl_ && started == CURLE_OK) curl_.reset(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = curl_.get();
  if (!curl) return failure("cannot start libcurl");
  curl_easy_reset(curl);

  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(curl_slist_append(nullptr, "Expect:"),
                                                                   curl_slist_free_all);
  for (const auto& header : call.headers) curl_slist_append(headers.get(), header.c_str());
  Reply reply;
  char detail[CURL_ERROR_SIZE] = "";
  curl_easy_setopt(curl, CURLOPT_URL, call.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_PROXY, "");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);  // Else a name lookup that hangs outlasts the deadline.
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, static_cast<long>(std::max(1, deadline.poll_timeout())));
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 10L);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, append_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply.body);
  set_pem(curl, CURLOPT_CAINFO, CURLOPT_CAINFO_BLOB, tls_.authority);
  set_pem(curl, CURLOPT_SSLCERT, CURLOPT_SSLCERT_BLOB, tls_.certificate);
  set_pem(curl, CURLOPT_SSLKEY, CURLOPT_SSLKEY_BLOB, tls_.key);
  curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, tls_.verifies_peer ? 1L : 0L);
  curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, tls_.verifies_peer ? 2L : 0L);
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, call.method);
  if (!call.credentials.empty()) curl_easy_setopt(curl, CURLOPT_USERPWD, call.credentials.c_str());
  if (call.body) {
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(call.body->size()));
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, call.body->empty() ? "" : call.body->data());
  }
  const CURLcode result = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
  if (result == CURLE_WRITE_ERROR)
    return failure("{} answered with more than {} MiB", url_to_show(call.url), kBodyLimit >> 20);
  if (result != CURLE_OK) {
    const bool is_tls = result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE;
    return failure("cannot reach {}: {}", url_to_show(call.url), is_tls ? detail : curl_easy_strerror(result));
  }
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  reply.status = static_cast<int>(status);
  curl_off_t retry_after = 0;
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after);
  reply.retry_after_s = static_cast<double>(retry_after);
  return reply;
}

Result<std::string> http_get(const std::string& url, Deadline deadline) {
  auto reply = HttpClient().send({url}, deadline);
  if (!reply) return failure(reply);
  if (!reply->is_success()) return failure("{} answered {}", url_to_show(url), reply->status);
  return std::move(reply->body);
}

std::string url_encoded(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    result += std::isalnum(byte) || contains("-_.~", {&c, 1}) ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return result;
}

std::string url_decoded(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte =
        text[i] == '%' && i + 2 < text.size() ? to_number<uint8_t>(text.substr(i + 1, 2), 16) : std::nullopt;
    result += byte ? static_cast<char>(*byte) : text[i] == '+' ? ' ' : text[i];
    if (byte) i += 2;
  }
  return result;
}

std::string url_to_show(std::string_view url) {
  url = url.substr(0, url.find('?'));
  const size_t host = contains(url, "//") ? url.find("//") + 2 : 0;
  const size_t at = url.substr(0, url.find('/', host)).rfind('@');
  return at == url.npos ? std::string(url) : std::string(url.substr(0, host)).append(url.substr(at + 1));
}

Result<std::string> bearer_header(std::string_view token, std::string_view source) {
  token = trim(token);
  if (token.empty() || std::ranges::any_of(token, [](char c) { return c <= ' ' || c > '~'; }))
    return failure("{} must hold a token and nothing else", source);
  return fmt::format("Authorization: Bearer {}", token);
}

Result<std::string> bearer_header_from(const std::string& path) {
  return read_text(path, 16384).and_then([&](const std::string& text) { return bearer_header(text, path); });
}

}  // namespace gpuward::os
