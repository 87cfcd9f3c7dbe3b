"""The same cold run on one device, on two logical devices and on two workers, and in float32.

usage: scripts/on-loopback python -m benchmarks.devices WORK_DIR
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from benchmarks import two_workers
from clicktide.features.simulator import Shop, simulate

SHOP = Shop(users=5_000, items=1_200, days=8, impressions_per_day=60_000)
MAIN = "from clicktide.pipeline.cli import main; main()"
TWO_DEVICES = """
import clicktide.models, tensorflow as tf
[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
"""
FLOAT32 = {name: {"training": {"mixed_precision": False}} for name in ("caen", "dmfp")}


def main(work: Path) -> None:
    simulated = yaml.safe_load(simulate(SHOP, work).read_text())
    config = work / "devices.yaml"
    print(
        "| Training | CAEN AUC | DMFP AUC | DMFP Recall@10 | CAEN examples/s |\n" + "|---" * 5 + "|"
    )
    for title, launcher, before, settings in (
        ("One device", [], "", {}),
        ("Two logical devices", [], TWO_DEVICES, {}),
        ("Two workers", [sys.executable, two_workers.__file__], "", {}),
        ("One device, float32", [], "", FLOAT32),
    ):
        shutil.rmtree(work / simulated["output"], ignore_errors=True)
        config.write_text(yaml.safe_dump(simulated | settings))
        command = [*launcher, sys.executable, "-c", before + MAIN, "run", config, "--json"]
        result = json.loads(subprocess.run(command, capture_output=True).stdout)
        caen, dmfp = (json.loads(result[0][1]) if launcher else result)["models"].values()
        print(
            f"| {title} | {caen['metrics']['auc']:.4f} | {dmfp['metrics']['auc']:.4f} "
            f"| {dmfp['metrics']['recall@10']:.4f} | {caen['train_examples_per_second']:,.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
