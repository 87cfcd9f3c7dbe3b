"""Times clicktide beside its peers and two plain baselines, each in a process of its own.

Input is generated once and kept in WORK_DIR/inputs. Results gather in WORK_DIR/speed.json, so parts
can be run at different times, and each contender's output goes to WORK_DIR/logs.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.speed.parts import PARTS
from benchmarks.speed.results import Results, hardware
from benchmarks.speed.trial import Trial, parse_size, size_label


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("work", type=Path, metavar="WORK_DIR")
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument(
        "--size",
        type=parse_size,
        action="append",
        help="ids for training, else impressions: 70k, 2M or any other",
    )
    names = sorted({name for part in PARTS.values() for name in part.contenders})
    parser.add_argument("--contender", choices=names, action="append")
    parser.add_argument("--tiny", action="store_true", help="only prove that everything runs")
    parser.add_argument("--show", action="store_true", help="print the results so far")
    options = parser.parse_args()

    work = options.work.resolve()
    (work / "logs").mkdir(parents=True, exist_ok=True)
    results = Results(work / ("speed-tiny.json" if options.tiny else "speed.json"))
    print(hardware())
    failed = False
    for title in options.only or PARTS:
        part = PARTS[title]
        sizes = options.size or (part.tiny_sizes if options.tiny else part.sizes)
        for size in () if options.show else sizes:
            for name in part.entrants(size, options.contender):
                label = f"{title}-{size_label(size)}-{name}"
                print(f"running {label}", file=sys.stderr, flush=True)
                scratch = work / "scratch" / label
                shutil.rmtree(scratch, ignore_errors=True)
                scratch.mkdir(parents=True)
                with (work / "logs" / f"{label}.log").open("w") as log:
                    trial = Trial(work / "inputs", scratch, log, size, options.tiny)
                    try:
                        results.add(title, size, name, part.contenders[name](trial))
                    except subprocess.CalledProcessError:
                        print(f"{label} failed: see {log.name} and {scratch}", file=sys.stderr)
                        failed = True
                    else:
                        shutil.rmtree(scratch)
        print(results.describe(title, part), flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
