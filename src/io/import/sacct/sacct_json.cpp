#include "io/import/sacct/sacct_json.hpp"

#include <map>

#include "base/tabular/json_tokens.hpp"
#include "base/time.hpp"

namespace gpuward::fleet {
namespace {

using Token = tabular::JsonTokens::Kind;

constexpr size_t kMaxSacctDepth = 64;
constexpr size_t kFirstTimeColumn = 6, kTimeColumns = 3, kTresColumn = 10;
// In the order of the columns. Some versions of Slurm wrap a number in an object, and the state in a list.
constexpr std::string_view kJobPaths[] = {"job_id",        "cluster",         "account",    "user",     "partition",
                                          "state/current", "time/submission", "time/start", "time/end", "time/elapsed"};
constexpr std::string_view kJobPrefix = "/jobs/", kTresPath = "tres/allocated";

class SacctJson {
 public:
  SacctJson(tabular::Buffer& text, const TakeRow& take) : tokens_(text), take_(take) {}

  Result<> read() {
    for (Token token = tokens_.next(); token != Token::End; token = tokens_.next()) {
      if (const auto read = read_value(token, 0); !read) return read;
    }
    if (!error_.empty()) return failure("sacct reported an error: {}", printable(error_, 200));
    return has_jobs_ ? Result<>() : failure("it is JSON, but has no list of jobs as `sacct --json` writes it");
  }

 private:
  // A list adds nothing to the path.
  Result<> read_value(Token token, size_t depth) {
    if (token == Token::Scalar) {
      keep(tokens_.scalar());
      return {};
    }
    if (depth == kMaxSacctDepth)
      return failure("line {} nests deeper than the limit of {}", tokens_.line(), kMaxSacctDepth);
    const size_t length = path_.size(), line = tokens_.line();
    has_jobs_ = has_jobs_ || path_ == "/jobs";
    for (Token inner = token == Token::Object || token == Token::Array ? tokens_.next() : Token::End;
         inner != Token::Close; inner = tokens_.next()) {
      if (token == Token::Object && inner == Token::Scalar) {
        path_.append("/").append(tokens_.scalar());
        inner = tokens_.next();
      }
      if (inner == Token::End || inner == Token::Close)
        return failure("the JSON is cut short or damaged at line {}", tokens_.line());
      if (const auto read = read_value(inner, depth + 1); !read) return read;
      path_.resize(length);
    }
    if (token == Token::Object && path_ == "/jobs") end_job(line);
    if (token == Token::Object && after(path_, kJobPrefix) == kTresPath) end_resource();
    return {};
  }

  void keep(const std::string& value) {
    std::string_view path = path_;
    if (value == "null") return;
    if (path == "/errors/error" || path == "/errors/description") error_ = value;
    if (!take(path, kJobPrefix)) return;
    if (take(path, kTresPath)) {
      if (path == "/type" || path == "/name" || path == "/count") resource_[std::string(path)] = value;
      return;
    }
    if (path.ends_with("/number")) path.remove_suffix(std::string_view("/number").size());
    const auto* own = std::ranges::find(kJobPaths, path);
    if (own != std::end(kJobPaths) && cells_[own - kJobPaths].empty()) cells_[own - kJobPaths] = value;
  }

  void end_resource() {
    std::string& list = cells_[kTresColumn];
    const std::string& name = resource_["/name"];
    list += fmt::format("{}{}{}{}={}", list.empty() ? "" : ",", resource_["/type"], name.empty() ? "" : "/", name,
                        resource_["/count"]);
    resource_.clear();
  }

  void end_job(size_t line) {
    for (std::string& time : std::span(cells_).subspan(kFirstTimeColumn, kTimeColumns)) {
      if (const auto seconds = to_number<double>(time)) time = *seconds > 0 ? iso_time(*seconds) : "Unknown";
    }
    take_(std::vector<std::string_view>(cells_.begin(), cells_.end()), line);
    cells_ = {};
  }

  tabular::JsonTokens tokens_;
  const TakeRow& take_;
  std::string path_;
  std::array<std::string, kSacctJsonColumns.size()> cells_;
  std::map<std::string, std::string> resource_;
  bool has_jobs_ = false;
  std::string error_;
};

}  // namespace

Result<> read_sacct_json(tabular::Buffer& text, const TakeRow& take) {
  const auto read = SacctJson(text, take).read();
  return text.error().empty() ? read : failure("{}", text.error());
}

}  // namespace gpuward::fleet
