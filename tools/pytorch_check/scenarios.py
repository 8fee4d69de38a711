"""The jobs of the PyTorch check, and what gpuward must say of each."""

import json
import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from node import Job, Node, free_port, wait_until

HERE = Path(__file__).resolve().parent
CULPRIT = 1
LOAD_S = 10
# Ranks that pose as separate hosts must talk through sockets.
ONE_GPU = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_NET": "Socket", "NCCL_NVLS_ENABLE": "0", "NCCL_MAX_CTAS": "4"}


class Failed(Exception):
    pass


@dataclass(frozen=True)
class Scenario:
    name: str
    judge: Callable[[Node, "Scenario", float], str]
    mode: str = "auto"
    workload: str = "ddp"
    fault: str = ""
    ranks: int = 3
    expected: str = ""
    launcher: tuple[str, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)
    is_alone: bool = False

    def job(self, node: Node) -> Any:
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1"]
        torchrun += [f"--master-port={free_port()}", f"--nproc-per-node={self.ranks}"]
        launcher = [str(node.bin / "gpuward"), *self.launcher, "--"] if self.launcher else []
        variables = ONE_GPU | {"NCCL_RAS_ADDR": f"127.0.0.1:{free_port()}", "GPUWARD_NCCL_DEBUG": "INFO"}
        command = [*launcher, *torchrun, str(HERE / "train.py"), self.workload, self.fault]
        return node.job(self.name, command, self.mode, variables | self.variables)


def require(condition: Any, otherwise: str) -> None:
    if not condition:
        raise Failed(otherwise)


def culprits(diagnosis: dict[str, Any]) -> list[int]:
    return [each.get("rank") for each in diagnosis.get("culprits") or []]


def record_diagnosis(job: Job, is_awaited: Callable[[dict[str, Any]], Any], seconds: float) -> dict[str, Any]:
    wait_until(lambda: is_awaited(job.why()), seconds)
    job.save("why.txt", "why", job.id, "--verbose")
    job.save("why.json", "why", job.id, "--json")
    return job.why()


def run_to_end(node: Node, scenario: Scenario, limit_s: float) -> Job:
    with scenario.job(node) as job:
        wait_until(lambda: job.has_ended() or "step 50 " in job.output(), limit_s)
        (job.directory / "metrics.txt").write_text(node.metrics())
        require(wait_until(job.has_ended, limit_s), "the job did not end")
    return job


def checksum(job: Job) -> str:
    found = re.search(r"^checksum (\w+)", job.output(), re.MULTILINE)
    require(found and job.process and job.process.returncode == 0, "the job failed")
    return found[1] if found else ""


def is_unharmed(node: Node, scenario: Scenario, limit_s: float) -> str:
    job = run_to_end(node, scenario, limit_s)
    losses = checksum(job)
    diagnosis = record_diagnosis(job, lambda found: found.get("final"), 5)
    require(diagnosis.get("kind") in ("healthy", "inefficient", "unknown") and not culprits(diagnosis), diagnosis.get("summary", ""))
    return f"losses {losses}; {diagnosis['summary']}"


def is_diagnosed_live(node: Node, scenario: Scenario, limit_s: float) -> str:
    with scenario.job(node) as job:
        wait_until(lambda: job.has_ended() or (job.directory / "fault").exists(), limit_s)
        require(not job.has_ended() and (job.directory / "fault").exists(), "the job did not reach its fault")
        began = time.monotonic()
        wait_until(lambda: culprits(job.why()), limit_s / 2)
        seconds = time.monotonic() - began
        needs_line = scenario.fault == "block"
        diagnosis = record_diagnosis(job, lambda found: not needs_line or "load_batch" in found.get("summary", ""), 8)
        (job.directory / "metrics.txt").write_text(node.metrics())
    found = f"after {seconds:.1f} s: {diagnosis.get('summary')}"
    require(diagnosis.get("kind") == scenario.expected and culprits(diagnosis) == [CULPRIT], found)
    require(not needs_line or "load_batch" in found, found)
    return found


def is_diagnosed_after_failure(node: Node, scenario: Scenario, limit_s: float) -> str:
    job = run_to_end(node, scenario, limit_s)
    diagnosis = record_diagnosis(job, lambda found: (found.get("failure") or {}).get("class") == scenario.expected, 8)
    job.save("why-from.txt", "why", "--from", str(job.directory / "job.out"))
    failure = diagnosis.get("failure") or {}
    found = f"{failure.get('class')}, {diagnosis.get('blame')}: {diagnosis.get('summary')}"
    require(failure.get("class") == scenario.expected and culprits(diagnosis) == [CULPRIT], found)
    require(diagnosis["blame"] != "hardware", found)
    return found


def is_restarted(node: Node, scenario: Scenario, limit_s: float) -> str:
    job = run_to_end(node, scenario, limit_s)
    record_diagnosis(job, lambda found: found.get("final"), 5)
    lines = " ".join(re.findall(r"^gpuward: ((?:The job|Restarting).*)", job.output(), re.MULTILINE))
    checksum(job)
    require(f"ank {CULPRIT}" in lines and "Restarting" in lines, lines)
    return lines


def is_measured(node: Node, scenario: Scenario, limit_s: float) -> str:
    command = [sys.executable, str(HERE / "load.py"), scenario.workload, str(LOAD_S)]
    with node.job(scenario.name, command, "none", {}) as job:
        require(wait_until(job.has_ended, limit_s), "the job did not end")
    wait_until(lambda: json.loads(node.ask("report", job.id, "--json") or "{}").get("final"), 10)
    job.save("report.txt", "report", job.id)
    job.save("report.json", "report", job.id, "--json")
    card = json.loads((job.directory / "report.json").read_text())
    summary, roofline = card["summary"], card["roofline"]
    if scenario.workload == "copy":
        mean = 1e9 * summary["dram_active"] * roofline["bandwidth_gb_per_s"]
    else:
        mean = 1e12 * roofline["point"]["tflops"]
    ratio = mean * summary["duration_s"] / (LOAD_S * float(job.output().split()[-1]))
    found = f"the card counts {ratio:.2f} times the work that the job did"
    require(abs(ratio - 1) < 0.2, found)
    return found


def scenarios() -> list[Scenario]:
    modes = ["none", "off", "light", "hang", "toggle", "metrics", "auto"]
    dumps = {"TIMEOUT_S": "15", "TORCH_NCCL_TRACE_BUFFER_SIZE": "200", "TORCH_FR_DUMP_TEMP_FILE": "nccl_trace_rank_"}
    dumps |= {"TORCH_NCCL_DUMP_ON_TIMEOUT": "1", "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "1000"}
    live, failed = is_diagnosed_live, is_diagnosed_after_failure
    return [
        *(Scenario(f"ddp-{mode}", is_unharmed, mode, ranks=2) for mode in modes),
        *(
            Scenario(f"{workload}-{mode}", is_unharmed, mode, workload, ranks=2)
            for workload in ("fsdp", "experts", "graph")
            for mode in ("none", "auto")
        ),
        Scenario("timeout", failed, "none", fault="block", expected="timeout", variables=dumps),
        Scenario("restart", is_restarted, fault="block", launcher=("run", "--hang-after", "5")),
        *(Scenario(f"block-{mode}", live, mode, fault="block", expected="hang") for mode in ("auto", "light", "none")),
        Scenario("mismatch", live, fault="mismatch", expected="hang"),
        Scenario("spin", live, fault="spin", expected="hang"),
        Scenario("raise", failed, fault="raise", expected="exception"),
        Scenario("kill", failed, fault="kill", expected="killed"),
        Scenario("oom", failed, fault="oom", expected="gpu-oom"),
        Scenario("assert", failed, fault="assert", expected="cuda-error"),
        *(Scenario(f"slow-{mode}", live, mode, fault="slow", expected="straggler") for mode in ("auto", "light")),
        *(Scenario(f"load-{kind}", is_measured, workload=kind, is_alone=True) for kind in ("bf16", "fp32", "copy")),
    ]
