"""A small training job whose ranks share GPU 0. Usage: torchrun train.py WORKLOAD [FAULT]."""

import hashlib
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path

# NCCL refuses two ranks on one GPU unless it takes them to be on different hosts.
os.environ["NCCL_HOSTID"] = f"r{os.environ['RANK']}"

import torch
import torch.distributed as dist
from torch import nn

CULPRIT = 1
FAULT_STEP = 30
HEALTHY_STEPS = 60
WIDTH = 512
CLASSES = 16
DEVICE = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")


def load_batch(fault: str) -> tuple[torch.Tensor, torch.Tensor]:
    time.sleep(0.3 if fault == "slow" else 0.1)
    if fault == "block":
        os.read(os.pipe()[0], 1)
    if fault == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "raise":
        raise KeyError("labels")
    labels = torch.randint(CLASSES, (64,)) + (CLASSES if fault == "assert" else 0)
    return torch.randn(64, WIDTH).to(DEVICE), labels.to(DEVICE)


def misuse_gpu(fault: str) -> None:
    if fault == "spin":
        torch.cuda._sleep(10**12)
    if fault == "oom":
        torch.empty(1 << 40, device=DEVICE)
    if fault == "mismatch":
        dist.barrier()


def faults(planned: str) -> Iterator[str]:
    """Yields the fault, if any, that this rank has in each step."""
    if int(os.environ.get("GPUWARD_RESTART_COUNT", "0")) > 0:
        planned = ""
    for step in range(100_000 if planned else HEALTHY_STEPS):
        first_step = 5 * FAULT_STEP if planned == "slow" else FAULT_STEP
        if dist.get_rank() == CULPRIT and planned and step == first_step:
            Path("fault").touch()
        yield planned if dist.get_rank() == CULPRIT and step >= first_step else ""


def exchange(inputs: torch.Tensor) -> torch.Tensor:
    """Moves data as an expert layer and a pipeline stage do."""
    rank, size = dist.get_rank(), dist.get_world_size()
    routed, received = torch.empty_like(inputs), torch.empty_like(inputs)
    dist.all_to_all_single(routed, inputs)
    transfers = [dist.P2POp(dist.isend, routed, (rank + 1) % size), dist.P2POp(dist.irecv, received, (rank - 1) % size)]
    for request in dist.batch_isend_irecv(transfers):
        request.wait()
    dist.broadcast(received[0], 0)
    return received


def captured_sum(total: torch.Tensor) -> tuple[Callable[[], None], Callable[[], None]]:
    dist.all_reduce(total)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        dist.all_reduce(total)
    return graph.replay, graph.reset


def distribute(model: nn.Sequential, workload: str) -> nn.Module:
    if workload != "fsdp":
        return nn.parallel.DistributedDataParallel(model)
    from torch.distributed.fsdp import fully_shard

    for part in (model[0], model[2], model):
        fully_shard(part)
    return model


def main(workload: str, planned: str = "") -> None:
    timeout = timedelta(seconds=float(os.environ.get("TIMEOUT_S", "600")))
    if DEVICE.type == "cuda":
        dist.init_process_group("nccl", timeout=timeout, device_id=DEVICE)
    else:
        dist.init_process_group("gloo", timeout=timeout)
    torch.manual_seed(dist.get_rank())
    layers = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, CLASSES))
    model = distribute(layers.to(DEVICE), workload)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    total = torch.zeros(1, device=DEVICE)
    add_up, release = captured_sum(total) if workload == "graph" else (lambda: dist.all_reduce(total), lambda: None)
    losses = hashlib.sha256()
    for step, fault in enumerate(faults(planned)):
        inputs, labels = load_batch(fault)
        misuse_gpu(fault)
        if workload == "experts":
            inputs = exchange(inputs)
        loss = nn.functional.cross_entropy(model(inputs), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total.copy_(loss.detach())
        add_up()
        losses.update(total.item().hex().encode())
        if dist.get_rank() == 0:
            print(f"step {step} loss {total.item():.3f}", flush=True)
    if dist.get_rank() == 0:
        print(f"checksum {losses.hexdigest()[:16]}", flush=True)
    release()
    dist.destroy_process_group()


main(*sys.argv[1:])
