# shellcheck shell=bash disable=SC2034
# The Debian 12 packages that ./dev needs, and how it installs them.

# A Node.js from elsewhere brings its own npm, and conflicts with Debian's.
NODE_PACKAGES=()
command -v node >/dev/null || NODE_PACKAGES+=(nodejs)
command -v npm >/dev/null || NODE_PACKAGES+=(npm)

readonly BUILD_TOOL_PACKAGES=("${NODE_PACKAGES[@]}" cmake ninja-build tzdata)
readonly BUILD_PACKAGES=("${BUILD_TOOL_PACKAGES[@]}" g++ libfmt-dev libexpected-dev nlohmann-json3-dev libtomlplusplus-dev
  libcli11-dev libboost1.81-dev libcurl4-openssl-dev zlib1g-dev pkgconf libssl-dev libsqlite3-dev libsimdjson-dev
  libsnappy-dev libzstd-dev libmunge-dev libprotozero-dev libpcap-dev libhiredis-dev libpugixml-dev
  libre2-dev libabsl-dev libyaml-cpp-dev libspdlog-dev libibmad-dev libibumad-dev)
readonly DEVELOP_PACKAGES=(ccache mold libgtest-dev libgmock-dev librapidcheck-dev libibverbs-dev)
readonly TEST_PACKAGES=(prometheus victoria-metrics openssl python3 clang-19 libclang-rt-19-dev tshark
  redis-server lldpd ethtool iproute2 qemu-system-x86 ibverbs-providers cpio openssh-client
  prometheus-alertmanager groff-base systemd ibsim-utils opensm infiniband-diags perftest)
readonly PACKAGING_PACKAGES=(rpm busybox-static git)
readonly BROWSER_PACKAGES=(chromium)
readonly RIG_PACKAGES=(slurmctld slurmd slurmdbd slurm-client munge mariadb-server util-linux mmdebstrap)
readonly SLURM_ROOT_PACKAGES=(slurmctld slurmd slurmdbd slurm-client munge mariadb-server mount iproute2 procps curl tzdata openssl)
readonly LINT_PACKAGES=(clang-format-19 clang-tidy-19 python3-clang-19 shellcheck git jq)

enabled_services() {
  find /etc/systemd/system /etc/rc[2-5].d -type l \( -path '*.wants/*' -o -name 'S[0-9]*' \) 2>/dev/null | sort || true
}

# Runs as root. Debian starts and enables a server as it installs it; the tests start their own.
install_without_services() {
  local policy=/usr/sbin/policy-rc.d
  before=$(enabled_services)
  if [[ -e $policy && ! -e $policy.before-gpuward ]]; then mv "$policy" "$policy.before-gpuward"; fi
  trap restore_services EXIT
  printf '#!/bin/sh\nexit 101\n' >"$policy"
  chmod +x "$policy"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

restore_services() {
  local policy=/usr/sbin/policy-rc.d link
  rm -f "$policy"
  if [[ -e $policy.before-gpuward ]]; then mv "$policy.before-gpuward" "$policy"; fi
  comm -13 <(echo "$before") <(enabled_services) | while read -r link; do
    if [[ $link == /etc/rc* ]]; then update-rc.d "${link##*/S[0-9][0-9]}" disable >/dev/null 2>&1 || true; else rm -f "$link"; fi
  done
}

is_debian_12() { grep -qsx 'ID=debian' /etc/os-release && grep -qx 'VERSION_ID="12"' /etc/os-release; }

need() {
  local package missing=() as_root=()
  if ! is_debian_12; then
    echo "dev: this is not Debian 12, so no system package is installed. If a step fails or skips, it needs one of: $*" >&2
    return
  fi
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || { echo "dev: there is no sudo; as root, run: apt-get install ${missing[*]}" >&2; exit 3; }
    as_root=(sudo)
  fi
  echo "dev: installing ${missing[*]}" >&2
  # shellcheck disable=SC2016
  "${as_root[@]}" bash -euc 'source tools/packages.sh; install_without_services "$@"' dev "${missing[@]}" >&2
}
