#!/usr/bin/env bash
# lint.sh CACHE_DIR [--fix]: clang-format and clang-tidy on C++, ShellCheck on shell; Prettier, tsc and ESLint on web/.
set -euo pipefail
cache=$1

sources() { git ls-files --cached --others --exclude-standard -- "$@" | while read -r file; do [[ ! -f $file ]] || echo "$file"; done; }

# A file that passed is not checked again until its preprocessed text, the checks or clang-tidy change.
tidy() {
  local file=$1 command key output
  command=$(jq -r --arg file "$file" 'first(.[] | select(.file == $file) | .command)' build/compile_commands.json)
  key=$({ clang-tidy-19 --version | head -n 1; cat .clang-tidy; eval "${command% -o *} -E -P -C $(printf %q "$file")"; } |
    sed "s|$PWD||g" | sha256sum | cut -c 1-40)
  [[ ! -e $cache/$key ]] || return 0
  # The flags are GCC's, and GCC 12's own stable_sort calls a function that Clang reports as deprecated.
  # Delayed parsing skips the templates that a file never uses, which are most of its headers.
  output=$(clang-tidy-19 --quiet -p build --extra-arg=-Wno-{unknown-warning-option,deprecated-declarations} \
    --extra-arg={-fdelayed-template-parsing,-Wno-delayed-template-parsing-in-cxx20} "$file" 2>&1) ||
    { echo "$output" >&2; return 1; }
  touch "$cache/$key"
}

mapfile -t cpp < <(sources '*.cpp' '*.hpp' '*.cu')
web() { (cd web && "node_modules/.bin/$1" "${@:2}"); }
readonly WEB_CODE='**/*.{ts,tsx,js,css}'
cmake --build build --target web-tools >&2
if [[ ${2:-} == --fix ]]; then
  web prettier --log-level warn --write "$WEB_CODE"
  exec clang-format-19 -i "${cpp[@]}"
fi
clang-format-19 --dry-run --Werror "${cpp[@]}"

mapfile -t shell < <(sources | xargs grep -lIE -m 1 '^(#!.*\b(ba)?sh|# shellcheck shell=.*)$' | grep -v '\.[ch]pp$')
shellcheck --external-sources "${shell[@]}"

web prettier --log-level warn --check "$WEB_CODE"
web tsc
web eslint --max-warnings 0 .

# What the compiler is given: single files, and those that unite a target's.
mapfile -t units < <(jq -r '[.[].file] | unique[]' build/compile_commands.json)
built=$(printf '%s\n' "${units[@]}"; printf '%s\n' "${units[@]}" | grep '/Unity/' | xargs -r sed -n 's/^#include "\(.*\)"$/\1/p')
if sources '*.cpp' | grep -vxFf <(echo "${built//"$PWD/"/}") >&2; then echo "lint: those are in no build target" >&2; exit 1; fi

mkdir -p "$cache"
export cache
export -f tidy
# shellcheck disable=SC2016
printf '%s\n' "${units[@]}" | xargs -P "$(nproc)" -n 1 bash -o pipefail -c 'tidy "$1"' tidy
echo "lint: ${#cpp[@]} C++ files, ${#shell[@]} shell scripts and web/ are clean"
