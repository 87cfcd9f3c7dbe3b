"""Runs a command as users do, and watches its time and memory."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil


def clicktide(*arguments):
    """The command's JSON, with `wall` in seconds and `peak_gb` over all of its processes."""
    command = [Path(sys.executable).with_name("clicktide"), *map(str, arguments), "--json"]
    with tempfile.TemporaryFile() as output:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(command, stdout=output, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            peak = max(peak, _memory(process))
            time.sleep(0.2)
        wall = time.perf_counter() - start
        output.seek(0)
        return json.load(output) | {"wall": wall, "peak_gb": peak / 1e9}


def _memory(process):
    try:
        return sum(p.memory_info().rss for p in [process, *process.children(recursive=True)])
    except psutil.Error:
        return 0


if __name__ == "__main__":
    result = clicktide(*sys.argv[1:])
    print(f"exit {result['exit_code']}, {result['wall']:.0f} s, {result['peak_gb']:.2f} GB")
    print(result["summary"], result["seconds"], sep="\n")
    for name, model in result["models"].items():
        print(name, f"{model['train_examples_per_second']:,.0f} examples/s", model["metrics"])
