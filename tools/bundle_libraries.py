#!/usr/bin/env python3
"""bundle_libraries.py TOOLCHAIN_DIR PREFIX [PROGRAM...]: makes an installed tree need nothing but glibc 2.28.

It adds py-spy, copies the libraries that the tree and each further PROGRAM need into lib/gpuward, and lists them with
their licences in share/doc/gpuward.
"""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

NEWEST_GLIBC = (2, 28)
OF_GLIBC = re.compile(r"ld-linux|lib(c|m|dl|rt|pthread|resolv|util)\.so")
# The libraries look for their config under the prefix that they were installed in, which a user could create on a node.
NO_PREFIX = b"/nonexistent"
# What has no package in the toolchain: the name, the licence, and where it is.
OTHERS = [
    ("protozero", "BSD-2-Clause", "compiled in"),
    ("Preact", "MIT", "the web page"),
]


@dataclass(frozen=True, order=True)
class Package:
    name: str
    version: str
    licence: str
    texts: Path


class Toolchain:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.environments = [directory / "libraries", directory / "rdma-core", directory / "py-spy"]
        self.debian = directory.with_name(directory.name + "-debian")

    def run(self, tool: str, *arguments: str | Path) -> str:
        program = tool if tool == "patchelf" else f"{self.directory.name}-conda-linux-gnu-{tool}"
        command = [self.directory / "bin" / program, *arguments]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def find(self, library: str) -> tuple[Path, Path]:
        """Returns the environment that has `library`, and its file."""
        for environment in self.environments:
            if (file := environment / "lib" / library).exists():
                return environment, file.resolve()
        sys.exit(f"bundle: {library} is needed, and the toolchain does not have it")


def packages_in(environment: Path) -> dict[Package, list[str]]:
    """Returns the packages of a conda environment, each with its files."""
    found = {}
    for path in environment.glob("conda-meta/*.json"):
        record = json.loads(path.read_text(encoding="utf-8"))
        texts = environment / "licences" / path.stem
        if record["name"] in ("libgcc", "libstdcxx"):
            texts = environment / "share/licenses/gcc-libs"
        found[Package(record["name"], record["version"], record["license"], texts)] = record["files"]
    return found


def owner_of(environment: Path, file: Path) -> Package:
    name = str(file.relative_to(environment.resolve()))
    return next(package for package, files in packages_in(environment).items() if name in files)


def is_elf(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def without_prefix(content: bytes, prefix: Path) -> bytes:
    """Every string keeps its length, so that nothing in the file moves."""
    old = bytes(prefix)
    return re.sub(re.escape(old) + rb"[^\0]*", lambda found: found[0].replace(old, NO_PREFIX).ljust(len(found[0]), b"\0"), content)


def copy_binary(tools: Toolchain, environment: Path, source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    # A running daemon may have the old file mapped, so it is replaced and not rewritten.
    draft = target.with_name(target.name + ".new")
    draft.write_bytes(without_prefix(source.read_bytes(), environment))
    draft.chmod(0o755)
    tools.run("strip", draft)
    if target.name == "py-spy":
        tools.run("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../../lib/gpuward", draft)
    draft.replace(target)


def needs_of(tools: Toolchain, file: Path) -> list[str]:
    """Returns the libraries that `file` needs, other than glibc's, and stops if it needs a later glibc."""
    about = tools.run("readelf", "--dynamic", "--version-info", "--wide", file)
    for major, minor in re.findall(r"Name: GLIBC_(\d+)\.(\d+)", about):
        if (int(major), int(minor)) > NEWEST_GLIBC:
            sys.exit(f"bundle: {file} needs glibc {major}.{minor}")
    return [name for name in re.findall(r"\(NEEDED\).*\[(.+)\]", about) if not OF_GLIBC.match(name)]


def copy_libraries(tools: Toolchain, prefix: Path, programs: list[Path]) -> dict[Package, list[str]]:
    """Returns the packages that the libraries came from, each with its libraries."""
    copied: dict[str, Package] = {}
    waiting = list(programs)
    while waiting:
        for name in needs_of(tools, waiting.pop()):
            if name not in copied:
                environment, source = tools.find(name)
                copy_binary(tools, environment, source, prefix / "lib/gpuward" / name)
                copied[name] = owner_of(environment, source)
                waiting.append(prefix / "lib/gpuward" / name)
    return {package: sorted(name for name in copied if copied[name] == package) for package in copied.values()}


def write_list(tools: Toolchain, prefix: Path, used: dict[Package, str]) -> None:
    documents = prefix / "share/doc/gpuward"
    rows = [(f"{package.name} {package.version}", package.licence, where) for package, where in sorted(used.items())]
    for package in used:
        if package.texts.exists():
            shutil.copytree(package.texts, documents / "licences" / package.name, dirs_exist_ok=True)
    for name in ("libmunge-dev", "libpcap0.8-dev", "libhiredis-dev", "libpugixml-dev") if tools.debian.exists() else ():
        rows.append((f"Debian 12's {name}", f"See licences/{name}", "compiled in"))
        shutil.copy(tools.debian / "usr/share/doc" / name / "copyright", documents / "licences" / name)
    rows += OTHERS
    if (prefix / "bin/gpuward-probe").exists():
        rows.append(("The CUDA runtime", "NVIDIA's CUDA Toolkit licence", "compiled into `gpuward-probe`"))
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    (documents / "bundled.md").write_text(
        "# Bundled software\n\nThe versions are conda-forge's builds, whose recipes name the sources. "
        "`licences/` has the texts that came with them.\n\n| Software | Licence | Where it is |\n|---|---|---|\n" + table,
        encoding="utf-8",
    )


def main(tools: Toolchain, prefix: Path, programs: list[Path]) -> None:
    used = {package: "compiled in" for package in packages_in(tools.directory / "headers")}
    glibc = next(package for package in packages_in(tools.directory) if package.name.startswith("sysroot_"))
    used[Package("glibc", glibc.version, "LGPL-2.1-or-later", glibc.texts)] = "compiled into the static hooks"
    if (py_spy := tools.directory / "py-spy/bin/py-spy").exists():
        copy_binary(tools, py_spy.parents[1], py_spy, prefix / "libexec/gpuward/py-spy")
        used[owner_of(py_spy.parents[1], py_spy.resolve())] = "`libexec/gpuward/py-spy`"
    # Only these are ours in a prefix such as /usr/local.
    for pattern in ("bin/gpuward*", "libexec/gpuward/*", "lib/libnccl-profiler-gpuward.so"):
        for program in filter(is_elf, prefix.glob(pattern)):
            if re.search(r"path: .*[\[:]/", tools.run("readelf", "--dynamic", program)):
                sys.exit(f"bundle: {program} would look for libraries outside its installation")
            programs.append(program)
    for package, names in copy_libraries(tools, prefix, programs).items():
        used[package] = f"`lib/gpuward/{names[0]}`" + (f" and {len(names) - 1} more" if len(names) > 1 else "")
    write_list(tools, prefix, used)


if __name__ == "__main__":
    main(Toolchain(Path(sys.argv[1])), Path(sys.argv[2]), [Path(name) for name in sys.argv[3:]])
