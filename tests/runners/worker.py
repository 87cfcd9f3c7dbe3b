"""Starts a Beam worker as a container does: it installs the shipped wheel, and knows no more.

Each file that it writes to the bucket is noted in the folder given, under its process id.
"""

import json
import os
import runpy
import sys
import tempfile
from pathlib import Path

from tests.runners.bucket import Bucket
from tests.runners.installing import install


def main(notes):
    del os.environ["TF_USE_LEGACY_KERAS"]
    [wheel] = json.loads(os.environ["PIPELINE_OPTIONS"])["beam:option:extra_packages:v1"]
    site = install(wheel, tempfile.mkdtemp(dir=notes))
    sys.path.insert(0, site)
    create = Bucket.create

    def noting(self, path, *others):
        assert sys.modules["clicktide.features"].__file__.startswith(site)
        with (notes / f"{os.getpid()}.txt").open("a") as file:
            print(path, file=file)
        return create(self, path, *others)

    Bucket.create = noting
    runpy.run_module("apache_beam.runners.worker.sdk_worker_main", run_name="__main__")


if __name__ == "__main__":
    main(Path(sys.argv.pop()))
