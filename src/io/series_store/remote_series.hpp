#pragma once

#include "base/http/client.hpp"
#include "base/text.hpp"
#include "io/series_store/series_source.hpp"

namespace gpuward::store {

// src/apps/config/schema.cpp describes each setting.
struct Settings {
  std::string write_url;
  std::string query_url;
  std::string token_file;
  std::string ca_file;
  double settle_s = 60;
  std::string dcgm_selector;
  std::string dcgm_node_label = "Hostname";
  std::string dcgm_job_label = "hpc_job";
  std::string credentials_file{};
  std::string tenant{};
  std::string proxy{};
  std::string refusal{};  // If set by the config loader, this says why the store may not be used.
};

// Prepares a request with the store's credentials, tenant and proxy. The files are read each time, since tokens rotate.
Result<os::HttpClient::Call> call_to_store(const Settings& settings, std::string url);

// Reads raw samples from a Prometheus-compatible store. It uses range selectors, since query_range would resample.
// A request covers many nodes if its range is short, and several run at once.
class RemoteSeries : public SeriesSource {
 public:
  enum class Writer : uint8_t {
    Agent,
    DcgmExporter,  // Its series are converted to our names, units and labels.
  };

  RemoteSeries(Settings settings, std::string cluster, Writer writer)
      : settings_(std::move(settings)), cluster_(std::move(cluster)), writer_(writer) {}

  Result<> read(std::span<const SeriesQuery> queries, const Visit& visit) override;

 private:
  struct Request;

  std::string selector(std::span<const SeriesQuery> queries) const;
  // Returns a block for each of the request's queries.
  Result<std::vector<series::Block>> fetch(const Request& request, os::HttpClient::Call call,
                                           os::HttpClient& client) const;

  Settings settings_;
  std::string cluster_;
  Writer writer_;
};

}  // namespace gpuward::store
