# shellcheck shell=bash
# The release toolchain: conda-forge's GCC and libraries for glibc 2.28, kept outside the checkout.

readonly GLIBC=2.28
readonly BUILD_TOOLS=(cmake=3 ninja pkg-config patchelf ccache nodejs=22 python=3.12)
readonly HEADER_LIBRARIES=(cli11=2 cpp-expected=1 libboost-headers=1.88 nlohmann_json=3 tomlplusplus=3)
# Later builds of libcurl, and some of SQLite, need ICU, which would double the size of the packages.
readonly LIBRARIES=(fmt=12.1 spdlog=1.17 'libcurl<8.21' openssl=3 zlib simdjson=4.2 snappy zstd re2=2025.11
  libabseil=20260107 yaml-cpp=0.8)
readonly X86_LIBRARIES=(libsqlite=3.52.0=h0c1763c_0 munge libpcap libhiredis pugixml gtest rapidcheck)
readonly ARM_LIBRARIES=(libsqlite=3.52.0=h022381a_0)
# For Arm, these come from Debian 12 as static libraries.
readonly ARM_PACKAGES=(libmunge-dev libpcap0.8-dev libhiredis-dev libpugixml-dev libgtest-dev libgmock-dev librapidcheck-dev
  busybox-static)

# The licences are only in micromamba's cache, which may be emptied before the packages are made.
keep_licences() { # PREFIX
  local record unpacked
  mkdir "$1/licences"
  for record in "$1"/conda-meta/*.json; do
    unpacked=$(sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' "$record")
    [[ ! -d $unpacked/info/licenses ]] || cp -r "$unpacked/info/licenses" "$1/licences/$(basename "$record" .json)"
  done
}

# Makes PREFIX again whenever the arguments change.
conda_environment() { # PREFIX ARGUMENTS...
  [[ $(cat "$1/arguments" 2>/dev/null) != "${*:2}" ]] || return 0
  command -v micromamba >/dev/null ||
    { echo "dev: the release toolchain is installed with micromamba, which is not on PATH" >&2; exit 3; }
  echo "dev: installing $1" >&2
  rm -rf "$1"
  # Without the override, the solver takes this machine's glibc for the target's.
  CONDA_OVERRIDE_GLIBC=$GLIBC micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@" >&2 || return
  keep_licences "$1"
  echo "${*:2}" >"$1/arguments"
}

# Unpacks packages of any architecture from apt's sources into DIRECTORY. It installs nothing, and needs no root.
unpack_debian() { # DIRECTORY DEBIAN_ARCHITECTURE PACKAGES...
  [[ $(cat "$1/arguments" 2>/dev/null) != "${*:2}" ]] || return 0
  local package state=$1/apt
  local apt=(apt-get -qq -o "APT::Architecture=$2" -o "APT::Architectures=$2" -o "Dir::State=$state" -o "Dir::Cache=$state"
    -o Dir::State::status=/dev/null -o "APT::Sandbox::User=$(id -un)")
  rm -rf "$1" && mkdir -p "$state/lists/partial"
  "${apt[@]}" update >&2
  (cd "$state" && "${apt[@]}" download "${@:3}" >&2)
  for package in "$state"/*.deb; do
    dpkg-deb --extract "$package" "$1"
    dpkg-deb --field "$package" Package Version Source >>"$1/packages"
  done
  rm -r "$state"
  echo "${*:2}" >"$1/arguments"
}

# Debian's libraries for Arm, as static ones that pkg-config finds.
install_arm_packages() { # DIRECTORY
  unpack_debian "$1" arm64 "${ARM_PACKAGES[@]}"
  local libraries=$1/usr/lib/aarch64-linux-gnu
  rm -f "$libraries"/*.so
  # Only libpcap's live capture needs D-Bus, and gpuward only reads files.
  sed -Ei -e "s|=\"?/usr([^\"]*)\"?|=$1/usr\1|" -e '/^Requires.private/d' \
    -e 's|-lpcap$|-Wl,--defsym,dbus_create=0,--defsym,dbus_findalldevs=0 -lpcap |' "$libraries"/pkgconfig/*.pc
}

# conda-forge lacks protozero. It is only headers, so the system's copy serves for any target.
link_protozero() {
  local headers=/usr/include/protozero
  if [[ ! -d $headers ]]; then
    command -v apt-get >/dev/null || { echo "dev: install protozero's headers, which EPEL has as protozero-devel" >&2; exit 3; }
    unpack_debian "$CACHE/protozero" "$(dpkg --print-architecture)" libprotozero-dev
    headers=$CACHE/protozero$headers
  fi
  ln -sfn "$headers" "$TOOLCHAIN_DIR/headers/include/protozero"
}

# Sets TOOLCHAIN_DIR, which cmake/ReleaseToolchain.cmake is given.
install_toolchain() { # x86_64|aarch64
  local platform=linux-${1/x86_64/64} libraries=("${LIBRARIES[@]}" "${X86_LIBRARIES[@]}")
  TOOLCHAIN_DIR=$CACHE/toolchain/$1
  # Root's tests run programs as other users, who could not load libraries from root's home.
  ((EUID != 0)) || TOOLCHAIN_DIR=/var/cache/gpuward/toolchain/$1
  if [[ $1 == aarch64 ]]; then
    libraries=("${LIBRARIES[@]}" "${ARM_LIBRARIES[@]}")
    install_arm_packages "$TOOLCHAIN_DIR-debian"
  fi
  conda_environment "$TOOLCHAIN_DIR" "gxx_impl_$platform=14" "sysroot_$platform=$GLIBC" "${BUILD_TOOLS[@]}"
  conda_environment "$TOOLCHAIN_DIR/headers" --no-deps "${HEADER_LIBRARIES[@]}"
  conda_environment "$TOOLCHAIN_DIR/libraries" --platform "$platform" "${libraries[@]}"
  # Only libibmad and libibumad are used, and they need nothing else.
  conda_environment "$TOOLCHAIN_DIR/rdma-core" --no-deps --platform "$platform" rdma-core=65
  conda_environment "$TOOLCHAIN_DIR/py-spy" --platform "$platform" py-spy ||
    echo "dev: could not fetch py-spy for $1, so the packages will not include it" >&2
  link_protozero
  # Only these go on PATH. The environment also has commands, such as openssl and curl, that must stay the system's.
  mkdir -p "$TOOLCHAIN_DIR/tools"
  ln -sf ../bin/{cmake,ctest,cpack,ninja,ccache,node,npm,python3} "$TOOLCHAIN_DIR/tools/"
  # The installed programs would keep this search path.
  sed -i 's|-Wl,-rpath,[^ ]*||' "$TOOLCHAIN_DIR"/{libraries,rdma-core}/lib/pkgconfig/*.pc
  # This compiler gives every program a search path, and glibc aborts a static program that has one.
  sed -i 's|%{!static:-rpath [^}]*}||' "$TOOLCHAIN_DIR"/lib/gcc/*/*/specs
}
