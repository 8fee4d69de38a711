"""Keeps GPU 0 busy at a rate that it measures itself. Usage: load.py bf16|fp32|copy SECONDS."""

import sys
import time

import torch

SIDE = 8192
TYPES = {"bf16": torch.bfloat16, "fp32": torch.float32, "copy": torch.float64}


def main(kind: str, seconds: str) -> None:
    left, right, out = (torch.randn(SIDE, SIDE, device="cuda", dtype=TYPES[kind]) for _ in range(3))
    torch.mm(left, right, out=out)
    torch.cuda.synchronize()
    started, rounds = time.monotonic(), 0
    while time.monotonic() - started < float(seconds):
        for _ in range(20):
            if kind == "copy":
                out.copy_(left)
            else:
                torch.mm(left, right, out=out)
        torch.cuda.synchronize()
        rounds += 20
    work = 2 * left.nbytes if kind == "copy" else 2 * SIDE**3
    print(f"rate {work * rounds / (time.monotonic() - started):.4g}", flush=True)


main(*sys.argv[1:])
