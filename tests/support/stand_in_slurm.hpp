#pragma once

#include "tests/support/support.hpp"

namespace gpuward {

// Scripts in place of Slurm's commands, for a cluster with no jobs. Its nodes can be drained and resumed.
class StandInSlurm {
 public:
  explicit StandInSlurm(Strings nodes) : nodes_(std::move(nodes)) {}

  // Until this is called, the directory in `settings` does not exist.
  void install() const {
    for (const auto& node : nodes_) write(fmt::format("{}/nodes/{}", directory_.path(), node), "");
    for (const auto* name : {"squeue", "sacct"}) script(name, "");
    script("sinfo", R"sh(
for argument; do [ "$previous" != -O ] || format=$argument; previous=$argument; done
for node in $(ls nodes); do
  reason=$(cat "nodes/$node")
  for field in $(echo "$format" | tr , ' '); do
    case $field in
      NodeList:*) printf %s "$node" ;;
      StateComplete:*) printf %s "idle${reason:++drain}" ;;
      TimeStamp:*) printf %s "$(stat -c %Y "nodes/$node")" ;;
      Reason:*) printf %s "${reason:-none}" ;;
      Gres:*) printf gpu:8 ;;
      User:*) printf root ;;
    esac
    printf %s "${field#*:}"
  done
  echo
done)sh");
    script("scontrol", R"sh(
[ "$*" != 'show config' ] || echo 'ClusterName = test'
[ "$1" = update ] || exit 0
for argument; do
  case $argument in nodename=*) node=${argument#*=} ;; reason=*) reason=${argument#*=} ;; esac
done
printf %s "$reason" >"next.$$" && mv "next.$$" "nodes/$node")sh");
  }
  // `body` runs in the stand-in's directory.
  void script(const std::string& name, const std::string& body) const {
    write_script(bin() + "/" + name,
                 fmt::format("cd '{0}'; echo {1} \"$@\" >>calls\n{2}", directory_.path(), name, body));
  }

  std::string settings() const { return fmt::format("slurm.bin_dir = '{}'\nremediation.mode = 'enforce'\n", bin()); }
  // Returns the drain reason, which is empty while the node is in service.
  std::string reason(const std::string& node) const {
    return read(fmt::format("{}/nodes/{}", directory_.path(), node));
  }
  void resume(const std::string& node) const { write(fmt::format("{}/nodes/{}", directory_.path(), node), ""); }
  std::string calls() const { return os::read_file(directory_.path() + "/calls").value_or(""); }
  const std::string& path() const { return directory_.path(); }

 private:
  std::string bin() const { return directory_.path() + "/bin"; }

  sim::TemporaryDirectory directory_;
  Strings nodes_;
};

}  // namespace gpuward
