"""Runs real PyTorch jobs on GPU 0 under a private hub and agent, and checks what gpuward says of them."""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

from node import Node, hide_installation
from scenarios import Failed, Scenario, scenarios


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="where gpuward is built or installed")
    parser.add_argument("results", type=Path, help="a new folder for each job's output and diagnosis")
    parser.add_argument("--only", action="append", metavar="PATTERN", help="run the scenarios that match")
    parser.add_argument("--jobs", type=int, default=1, help="how many jobs share the GPU at once")
    parser.add_argument("--limit-s", type=float, default=90, help="the timeout for each job")
    parser.add_argument("--config", default="", metavar="TOML", help="more lines for gpuward's config")
    return parser.parse_args()


def play(node: Node, scenario: Scenario, limit_s: float) -> bool:
    try:
        passed, found = True, scenario.judge(node, scenario, limit_s)
    except (Failed, OSError) as error:
        passed, found = False, str(error)
    print(f"{'pass' if passed else 'FAIL':8} {scenario.name:28} {found}\n", end="", flush=True)
    return passed


def main() -> int:
    options = parse_arguments()
    if os.readlink("/proc/self/ns/mnt") == os.readlink(f"/proc/{os.getppid()}/ns/mnt"):
        os.execvp("unshare", ["unshare", "--mount", sys.executable, *sys.argv])
    chosen = [each for each in scenarios() if any(fnmatch(each.name, pattern) for pattern in options.only or ["*"])]
    options.results.mkdir(parents=True)
    hide_installation()
    node = Node(options.prefix.resolve(), options.results.resolve(), options.config)
    try:
        results = [play(node, each, options.limit_s) for each in chosen if each.is_alone]
        with ThreadPoolExecutor(options.jobs) as pool:
            results += pool.map(lambda each: play(node, each, options.limit_s), [e for e in chosen if not e.is_alone])
        for name, arguments in {"jobs": ["jobs"], "status": ["status", "gpu1"], "check": ["check"]}.items():
            (options.results / f"{name}.txt").write_text(node.ask(*arguments))
    finally:
        node.stop()
    print(f"{sum(results)} passed and {len(results) - sum(results)} failed. Recorded in {options.results}.")
    return 0 if results and all(results) else 1


sys.exit(main())
