"""Runs a command as users do, and watches its time and memory."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import psutil

Result = dict[str, Any]
Log = IO[str] | int


def clicktide(*arguments: object, log: Log = subprocess.DEVNULL) -> Result:
    return watch([Path(sys.executable).with_name("clicktide"), *arguments, "--json"], log)


def watch(command: Sequence[object], log: Log) -> Result:
    """The JSON that a command prints, with `wall` and `cpu` in seconds, and `peak_gb`.

    The last two are sums over all of its processes, sampled five times a second.
    """
    with tempfile.TemporaryFile() as output:
        start, peak, cpu = time.perf_counter(), 0, {}
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=log)
        while process.poll() is None:
            peak = max(peak, _sample(process, cpu))
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(0.2)
        wall = time.perf_counter() - start
        output.seek(0)
        if not (printed := output.read()):
            raise subprocess.CalledProcessError(process.returncode, process.args)
        return json.loads(printed) | {"wall": wall, "cpu": sum(cpu.values()), "peak_gb": peak / 1e9}


def _sample(root: psutil.Process, cpu: dict[int, float]) -> int:
    """The resident bytes of a process tree. Each process's CPU seconds so far go into `cpu`."""
    memory = 0
    with contextlib.suppress(psutil.Error):
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                times = process.cpu_times()
                cpu[process.pid] = times.user + times.system
                memory += process.memory_info().rss
    return memory


if __name__ == "__main__":
    result = clicktide(*sys.argv[1:])
    print(f"exit {result['exit_code']}, {result['wall']:.0f} s, {result['peak_gb']:.2f} GB")
    print(result["summary"], result["seconds"], sep="\n")
    for name, model in result["models"].items():
        print(name, f"{model['train_examples_per_second']:,.0f} examples/s", model["metrics"])
