#include "sim/subnet.hpp"

#include <fcntl.h>
#include <glob.h>
#include <sys/socket.h>

#include "sim/node.hpp"

namespace gpuward::sim {
namespace {

constexpr double kSubnetTimeoutS = 600;

std::string preloaded_library() {
  glob_t found{};
  const std::string path = glob("/usr/lib/*/umad2sim/libumad2sim.so", 0, nullptr, &found) == 0 ? found.gl_pathv[0] : "";
  globfree(&found);
  return path;
}

// Writes the tree in the format of ibnetdiscover, which ibsim reads.
class Cabling {
 public:
  explicit Cabling(const FatTree& tree) : tree_(tree) {
    const int leaves = tree.nodes / FatTree::kNicsPerLeaf * tree.rails;
    const int pods = (leaves + tree.leaves_per_pod - 1) / tree.leaves_per_pod;
    for (int leaf = 0; leaf < leaves; ++leaf) {
      const std::string name = fmt::format("leaf{:02}", leaf);
      for (int nic = 1; nic <= FatTree::kNicsPerLeaf; ++nic)
        link(name, fmt::format("gpu{} mlx5_{}", leaf / tree.rails * FatTree::kNicsPerLeaf + nic, leaf % tree.rails));
      for (int uplink = 0; uplink < tree.uplinks; ++uplink)
        link(name, fmt::format("spine{:02}", leaf / tree.leaves_per_pod * tree.uplinks + uplink));
    }
    const int cores_per_spine = (pods + 1) / 2;
    for (int spine = 0; pods > 1 && spine < pods * tree.uplinks; ++spine) {
      for (int uplink = 0; uplink < tree.leaves_per_pod; ++uplink) {
        link(fmt::format("spine{:02}", spine),
             fmt::format("core{:02}", spine % tree.uplinks * cores_per_spine + uplink % cores_per_spine));
      }
    }
  }

  std::string text() const {
    std::string all;
    for (const auto& [name, ports] : devices_) {
      all += fmt::format("{} {} \"{}\"\n{}\n\n", name.starts_with("gpu") ? "Hca" : "Switch", ports.size(), name,
                         join(ports, "\n"));
    }
    return all;
  }

 private:
  void link(const std::string& lower, const std::string& upper) {
    const size_t near = devices_[lower].size() + 1, far = devices_[upper].size() + 1;
    const auto own = tree_.settings.find(fmt::format("{} {}", lower, near));
    const std::string rate = own == tree_.settings.end() ? "s=4 e=4" : own->second;
    devices_[lower].push_back(fmt::format("[{}] \"{}\"[{}] {}", near, upper, far, rate));
    devices_[upper].push_back(fmt::format("[{}] \"{}\"[{}] {}", far, lower, near, rate));
  }

  const FatTree& tree_;
  std::map<std::string, Strings> devices_;
};

void await(const std::string& log, const std::function<bool()>& condition) {
  for (const auto deadline = os::Deadline::in(kSubnetTimeoutS); !condition(); os::sleep_for(0.02)) {
    if (deadline.passed()) throw std::runtime_error(os::read_file(log).value_or(log));
  }
}

}  // namespace

bool Subnet::is_installed() {
  return !preloaded_library().empty() && os::find_program("ibsim") && os::find_program("opensm") &&
         os::find_program("ibqueryerrors");
}

Subnet::Subnet(const FatTree& tree) {
  must(os::replace_file(path() + "/net", Cabling(tree).text(), 0644, os::Durability::Volatile));
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) throw std::runtime_error("no socket pair");
  console_ = os::Fd(ends[0]);
  const os::Fd input(ends[1]), log(open((path() + "/ibsim.log").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
  const int nics = tree.nodes * tree.rails;
  simulator_ = must(os::Child::start({{*os::find_program("ibsim"), "-s", "-N", std::to_string(2 * nics), "-S",
                                       std::to_string(nics / 8), "-P", std::to_string(8 * nics), path() + "/net"},
                                      {"IBSIM_SOCKNAME=" + path()}},
                                     {input.get(), log.get(), log.get()}));
  await(path() + "/ibsim.log", [&] { return prompts() > 0; });
  start_manager(kManagerHost);
  const std::string manager_log = fmt::format("{}/{}.log", path(), kManagerHost);
  await(manager_log, [&] { return contains(os::read_file(manager_log).value_or(""), "SUBNET UP"); });
}

size_t Subnet::prompts() const {
  const std::string log = must(os::read_file(path() + "/ibsim.log", size_t{1} << 30));
  size_t count = 0;
  for (size_t at = log.find("sim> "); at != log.npos; at = log.find("sim> ", at + 1)) ++count;
  return count;
}

void Subnet::command(const std::string& line) {
  const size_t before = prompts();
  must(os::write_all(console_.get(), line + "\n"));
  await(path() + "/ibsim.log", [&] { return prompts() > before; });
}

void Subnet::start_manager(const std::string& host) {
  Strings argv = launcher(host);
  argv.insert(argv.end(), {*os::find_program("opensm"), "-d2", "-f", fmt::format("{}/{}.log", path(), host)});
  managers_.insert_or_assign(host,
                             must(os::Child::start({argv, {"OSM_CACHE_DIR=" + path(), "OSM_TMP_DIR=" + path()}}, {})));
}

// The preloaded library keeps files in the working directory.
Strings Subnet::launcher(const std::string& host) const {
  return {"/usr/bin/env",    "-C", path(), "LD_PRELOAD=" + preloaded_library(), "IBSIM_SOCKNAME=" + path(),
          "SIM_HOST=" + host};
}

std::string Subnet::run(Strings argv) const {
  argv[0] = os::find_program(argv[0]).value_or(argv[0]);
  const Strings before = launcher();
  argv.insert(argv.begin(), before.begin(), before.end());
  return must(os::run({argv}, os::Deadline::in(kSubnetTimeoutS))).out;
}

}  // namespace gpuward::sim
