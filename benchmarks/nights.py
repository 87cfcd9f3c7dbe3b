"""Twenty nightly runs on a synthetic shop, beside cold runs on the same 14-day window.

usage: python -m benchmarks.nights WORK_DIR
"""

import shutil
import sys
from datetime import timedelta
from pathlib import Path

import yaml

from benchmarks.measure import clicktide
from clicktide.features.simulator import Shop, simulate

WINDOW, NIGHTS = 14, 20
SHOP = Shop(users=5_000, items=1_200, days=WINDOW + 1 + NIGHTS, impressions_per_day=40_000)


def main(work):
    simulated = simulate(SHOP, work)
    for output in ("nightly", "cold"):
        settings = {"output": output, "split": {"train": f"{WINDOW}d"}}
        config = yaml.safe_load(simulated.read_text()) | settings
        (work / f"{output}.yaml").write_text(yaml.safe_dump(config))
    shutil.rmtree(work / "nightly", ignore_errors=True)

    print(
        "| Night | Start | Exit | Seconds | CAEN AUC | DMFP Recall@10 | Disk MB |\n"
        + "|---" * 7
        + "|"
    )
    for night in range(NIGHTS + 1):
        until = SHOP.start + timedelta(days=WINDOW + 1 + night)
        for output in ("nightly", "cold") if night == NIGHTS else ("nightly",):
            shutil.rmtree(work / "cold", ignore_errors=True)
            result = clicktide("run", work / f"{output}.yaml", "--until", until)
            files = (path for path in (work / output).rglob("*") if not path.is_symlink())
            disk = sum(path.stat().st_size for path in files) / 1e6
            caen, dmfp = (result["models"][name] for name in ("caen", "dmfp"))
            print(
                f"| {night} | {caen['start'][:4]} | {result['exit_code']} | {result['wall']:.0f} "
                f"| {caen['metrics'].get('auc', 0):.4f} "
                f"| {dmfp['metrics'].get('recall@10', 0):.4f} | {disk:.0f} |",
                result["summary"] if result["exit_code"] else "",
                flush=True,
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
