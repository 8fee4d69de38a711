"""A hub and an agent on this machine, and Slurm's part played for their jobs: cgroups and hooks."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

CGROUPS = Path("/sys/fs/cgroup/gpuward_check.slice/slurmstepd.scope")
STATE = ["/etc/gpuward", "/run/gpuward", "/run/gpuward_nccl", "/var/lib/gpuward", "/var/lib/gpuward-hub"]


def wait_until(condition: Callable[[], Any], seconds: float) -> Any:
    deadline = time.monotonic() + seconds
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.5)
    return result


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def hide_installation() -> None:
    """In a private mount namespace, covers any gpuward and Slurm that are installed here."""
    for directory in STATE:
        os.makedirs(directory, exist_ok=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=0755", "gpuward-check", directory], check=True)
    for command in filter(None, map(shutil.which, ["sinfo", "squeue", "scontrol", "sacct"])):
        subprocess.run(["mount", "--bind", "/dev/null", command], check=True)
    if not Path("/sys/fs/cgroup/cgroup.procs").exists():
        subprocess.run(["mount", "-t", "cgroup2", "cgroup2", "/sys/fs/cgroup"], check=True)


class Node:
    def __init__(self, prefix: Path, results: Path, config: str) -> None:
        self.bin, self.results, self.metrics_port = prefix / "bin", results, free_port()
        self.ids = itertools.count(1)
        hub = f"127.0.0.1:{free_port()}"
        Path("/etc/gpuward/gpuward.toml").write_text(
            f'hub.listen = "{hub}"\nhub.url = "http://{hub}"\nhub.poll_s = 1\n'
            f'slurm.node_name = "gpu1"\nagent.listen = "127.0.0.1:{self.metrics_port}"\nagent.batch_s = 1\n'
            f'storage.disks = []\nnccl.partitions = ["train"]\nwhy.slow_s = 15\n{config}\n'
        )
        self.daemons = [self.start(name) for name in ("hub", "agent")]
        if not wait_until(lambda: "gpu1" in self.ask("status", "gpu1", "--json"), 30):
            self.stop()
            raise RuntimeError(f"the agent did not reach the hub; see {results}/agent.log")

    def start(self, name: str) -> subprocess.Popen[bytes]:
        with open(self.results / f"{name}.log", "wb") as log:
            return subprocess.Popen([self.bin / "gpuward", name], stdout=log, stderr=log)

    def stop(self) -> None:
        for daemon in reversed(self.daemons):
            daemon.terminate()
            daemon.wait()
        for directory in (CGROUPS, CGROUPS.parent):
            with contextlib.suppress(OSError):
                directory.rmdir()

    def ask(self, *arguments: str) -> str:
        return subprocess.run([self.bin / "gpuward", *arguments], capture_output=True, text=True, check=False).stdout

    def metrics(self) -> str:
        with urllib.request.urlopen(f"http://127.0.0.1:{self.metrics_port}/metrics") as response:
            return response.read().decode()

    @contextlib.contextmanager
    def job(self, name: str, command: list[str], mode: str, variables: dict[str, str]) -> Iterator["Job"]:
        job = Job(self, name, "plain" if mode == "none" else "train")
        try:
            job.start(command, {"GPUWARD_NCCL_MODE": mode, **variables})
            yield job
        finally:
            job.end()


class Job:
    def __init__(self, node: Node, name: str, partition: str) -> None:
        self.node, self.id, self.directory = node, str(next(node.ids)), node.results / name
        self.cgroup = CGROUPS / f"job_{self.id}/step_batch"
        self.process: subprocess.Popen[bytes] | None = None
        self.variables = {"SLURM_JOB_ID": self.id, "SLURM_JOB_GPUS": "0", "SLURM_JOB_PARTITION": partition}
        self.variables |= {"SLURM_JOB_USER": "root", "SLURM_JOB_UID": "0", "SLURM_JOB_GID": "0"}
        self.directory.mkdir()

    def hook(self, name: str, **variables: str) -> str:
        started = time.monotonic()
        ran = subprocess.run(
            [self.node.bin / f"gpuward-{name}"], env=self.variables | variables, capture_output=True, text=True, check=False
        )
        with open(self.directory / "hooks.log", "a") as log:
            log.write(f"{name} exited {ran.returncode} in {time.monotonic() - started:.3f} s\n{ran.stdout}{ran.stderr}")
        return ran.stdout

    def start(self, command: list[str], variables: dict[str, str]) -> None:
        self.hook("prolog")
        self.cgroup.mkdir(parents=True)
        exports = [line.removeprefix("export ") for line in self.hook("task-prolog").splitlines()]
        environment = {**os.environ, **variables, **dict(line.split("=", 1) for line in exports if "=" in line)}
        script = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', str(self.cgroup), *command]
        with open(self.directory / "job.out", "wb") as out:
            self.process = subprocess.Popen(
                script, env=environment, cwd=self.directory, stdin=subprocess.DEVNULL, stdout=out, stderr=out
            )

    def has_ended(self) -> bool:
        return self.process is None or self.process.poll() is not None

    def output(self) -> str:
        return (self.directory / "job.out").read_text(errors="replace")

    def pids(self) -> list[int]:
        return [int(pid) for pid in (self.cgroup / "cgroup.procs").read_text().split()]

    def why(self) -> dict[str, Any]:
        return json.loads(self.node.ask("why", self.id, "--json") or "{}")

    def save(self, name: str, *arguments: str) -> None:
        (self.directory / name).write_text(self.node.ask(*arguments))

    def kill(self) -> bool:
        for pid in self.pids():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return "populated 0" in (self.cgroup / "cgroup.events").read_text()

    def end(self) -> None:
        if self.process is None:
            return
        wait_until(self.kill, 30)
        code = self.process.wait()
        for directory in (self.cgroup, self.cgroup.parent):
            directory.rmdir()
        self.hook("epilog", SLURM_JOB_EXIT_CODE=str(code << 8 if code >= 0 else -code))
