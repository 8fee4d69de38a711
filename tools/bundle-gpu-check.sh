#!/usr/bin/env bash
# bundle-gpu-check.sh BUILD_DIR BUNDLE_DIR: a folder that runs on any Linux with glibc 2.34 or later and an NVIDIA driver.
set -euo pipefail
build=$1 bundle=$2

rm -rf "$bundle"
mkdir -p "$bundle"/{bin,lib/fallback,libexec/gpuward}
cp "$build/bin/gpuward-gpu-check" "$bundle/bin/"
cp "$build/libexec/gpuward/gpuward-nvml" "$bundle/libexec/gpuward/"
ldd "$bundle/bin/gpuward-gpu-check" "$bundle/libexec/gpuward/gpuward-nvml" | awk '$2 == "=>" { print $3 }' | sort -u |
  while read -r library; do
    case ${library##*/} in
      libc.so* | libm.so*) ;;
      libstdc++* | libgcc_s*) cp -L "$library" "$bundle/lib/fallback/" ;;
      *) cp -L "$library" "$bundle/lib/" ;;
    esac
  done

cat >"$bundle/run" <<'RUN'
#!/bin/sh
here=$(cd "$(dirname "$0")" && pwd)
export LD_LIBRARY_PATH="$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
# The machine's own C++ library suits its glibc best; ours is for when that one is too old.
"$here/bin/gpuward-gpu-check" --help >/dev/null 2>&1 || LD_LIBRARY_PATH="$here/lib/fallback:$LD_LIBRARY_PATH"
exec "$here/bin/gpuward-gpu-check" "$@"
RUN
chmod +x "$bundle/run"
