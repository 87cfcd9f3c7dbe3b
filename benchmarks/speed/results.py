"""The results file, and its tables."""

import datetime
import json
import platform
import re
import subprocess
from pathlib import Path

import joblib
import psutil

from benchmarks.measure import Result
from benchmarks.speed.parts import Part
from benchmarks.speed.trial import parse_size, size_label


class Results:
    """part -> size -> contender -> its latest result."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self) -> dict[str, dict[str, dict[str, Result]]]:
        return json.loads(self.path.read_text()) if self.path.exists() else {}

    def add(self, title: str, size: int, name: str, result: Result) -> None:
        now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        origin = {"hardware": hardware(), "commit": _commit(), "time": now}
        results = self.read()
        results.setdefault(title, {}).setdefault(size_label(size), {})[name] = result | origin
        self.path.write_text(json.dumps(results, indent=1))

    def describe(self, title: str, part: Part) -> str:
        by_size = sorted(self.read().get(title, {}).items(), key=lambda pair: parse_size(pair[0]))
        lines = []
        for size, results in by_size:
            lines += [
                f"\n{title}, {size} {part.unit}\n",
                "| Contender | Examples/s | Wall s | CPU s | CPU/wall | Peak GB | Details |",
                "|---" * 7 + "|",
                *(_row(name, results[name]) for name in part.contenders if name in results),
                "",
            ]
            for one, other in part.pairs:
                if one in results and other in results:
                    lines.append(_ratio(one, results[one], other, results[other]))
        if part.growth:
            runs = [(size, found[part.growth]) for size, found in by_size if part.growth in found]
            lines += [_ratio(*run, *runs[0]) for run in runs[1:]]
        return "\n".join(lines)


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    model = re.search(r"model name\s*: (.*)", text)
    parts = [
        model[1] if model else platform.machine(),
        *(flag for flag in ("avx512f", "avx512_bf16", "amx_bf16") if flag in text),
        f"{joblib.cpu_count()} cores",
        f"{psutil.virtual_memory().total / 1e9:.0f} GB",
        f"Python {platform.python_version()}",
    ]
    return ", ".join(parts)


def _commit() -> str:
    command = ["git", "-C", str(Path(__file__).parent), "describe", "--always", "--dirty"]
    try:
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()
    except FileNotFoundError:
        return ""


def _row(name: str, result: Result) -> str:
    details = [f"{stage} {seconds:.1f} s" for stage, seconds in result.get("seconds", {}).items()]
    details += [f"{fact} {value:,}" for fact, value in result.get("facts", {}).items()]
    cells = [
        name,
        f"{result.get('rate') or result['rows'] / result['wall']:,.0f}",
        f"{result['wall']:.1f}",
        f"{result['cpu']:.1f}",
        f"{result['cpu'] / result['wall']:.2f}",
        f"{result['peak_gb']:.2f}",
        ", ".join(details),
    ]
    return f"| {' | '.join(cells)} |"


def _ratio(name: str, one: Result, other_name: str, other: Result) -> str:
    if "rate" in one:
        line = f"{name} trains at {one['rate'] / other['rate']:.2f}x the rate of {other_name}"
    else:
        line = f"{name} takes {one['wall'] / other['wall']:.2f}x the time of {other_name}"
    return line + ("" if one["hardware"] == other["hardware"] else " (ON OTHER HARDWARE)")
