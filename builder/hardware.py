"""What this machine is called in a record, and how many images it is given at once outside training."""

import platform
from pathlib import Path

import psutil

from builder.plan import Plan

INFERENCE_IMAGES = {"cpu": 250, "gpu": 2_000}
INFERENCE_BYTES = {"cpu": 250_000_000, "gpu": 4_000_000_000}  # of activations


def processor_name() -> str:
    name = platform.processor() or platform.machine()
    if (details := Path("/proc/cpuinfo")).exists():
        lines = (line for line in details.read_text().splitlines() if line.startswith("model name"))
        name = next(lines, name).split(":")[-1].strip()
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    return f"{name}, {cores} cores"


def inference_batch_size(plan: Plan, kind: str) -> int:
    return max(1, min(INFERENCE_IMAGES[kind], INFERENCE_BYTES[kind] // plan.activation_bytes))
