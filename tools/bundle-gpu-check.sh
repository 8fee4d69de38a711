#!/usr/bin/env bash
# bundle-gpu-check.sh BUILD_DIR BUNDLE_DIR: a folder that runs on any Linux with the build's glibc, or a later one, and an NVIDIA driver.
set -euo pipefail
build=$1 bundle=$2

rm -rf "$bundle"
mkdir -p "$bundle"/{bin,lib/fallback,libexec/gpuward}
cp "$build"/bin/{gpuward-gpu-check,gpuward-nccl-check,gpuward-nccl-rank,libnccl-recorder.so} "$bundle/bin/"
cp "$build/lib/libnccl-profiler-gpuward.so" "$bundle/lib/"
cp "$build/libexec/gpuward/gpuward-nvml" "$bundle/libexec/gpuward/"
ldd "$bundle"/bin/* "$bundle/libexec/gpuward/gpuward-nvml" | awk '$2 == "=>" { print $3 }' | sort -u |
  while read -r library; do
    case ${library##*/} in
      lib[cm].so* | libdl.so* | librt.so* | libpthread.so* | libresolv.so* | libutil.so*) ;;
      libstdc++* | libgcc_s*) cp -L "$library" "$bundle/lib/fallback/" ;;
      *) cp -L "$library" "$bundle/lib/" ;;
    esac
  done

[[ ! -e $build/bin/gpuward-probe ]] || cp "$build/bin/gpuward-probe" "$bundle/bin/"

mkdir "$bundle/pytorch"
cp "$(dirname "$0")"/pytorch_check/*.py "$bundle/pytorch/"

cat >"$bundle/run" <<'RUN'
#!/bin/sh
here=$(cd "$(dirname "$0")" && pwd)
export LD_LIBRARY_PATH="$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
# The machine's own C++ library suits its glibc best; ours is for when that one is too old.
"$here/bin/gpuward-gpu-check" --help >/dev/null 2>&1 || LD_LIBRARY_PATH="$here/lib/fallback:$LD_LIBRARY_PATH"
case ${1:--} in -*)
  echo "Usage: run RESULTS_DIR [ROOT] [--nccl LIBRARY] [--only PATTERN]... [--limit-s 60] [--mode auto]"
  echo "Holds NVML against nvidia-smi, runs the probe, and holds the NCCL plugin against real NCCL. Exits 1 if any fails."
  [ "${1:-}" = --help ] && exit 0
  exit 3 ;;
esac
results=$1
shift
case ${1:--} in
  -*) "$here/bin/gpuward-gpu-check" "$results" ;;
  *) root=$1; shift; "$here/bin/gpuward-gpu-check" "$results" "$root" ;;
esac
nvml=$?
echo
# A simulated root has no CUDA.
if [ -x "$here/bin/gpuward-probe" ] && [ -z "${root:-}" ]; then
  if "$here/bin/gpuward-probe" >"$results/probe.json"; then echo "pass     probe"; else echo "FAIL     probe"; nvml=$((nvml > 1 ? nvml : 1)); fi
  cat "$results/probe.json"
else
  echo "not run  probe: it needs nvcc where the bundle is built, and a real GPU"
fi
echo
"$here/bin/gpuward-nccl-check" "$results" "$@"
nccl=$?
exit $((nvml > nccl ? nvml : nccl))
RUN
chmod +x "$bundle/run"
