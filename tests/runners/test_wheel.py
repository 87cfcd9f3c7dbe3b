"""The package that is shipped to the workers."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

from apache_beam.options.pipeline_options import SetupOptions

from clicktide.features.runners.jobs import beam_job
from clicktide.schemas.runner import Runner
from tests.runners.installing import install

PACK_AGAIN = """
import pathlib
from clicktide.features.runners import wheel
assert pathlib.Path.cwd() in pathlib.Path(wheel.__file__).parents
wheel.write_wheel(pathlib.Path.cwd())
"""


def contents(path):
    with zipfile.ZipFile(path) as wheel:
        return {name: wheel.read(name) for name in wheel.namelist()}


def test_a_job_ships_a_wheel_that_installs_and_can_ship_itself(tmp_path):
    runner = Runner(options=["--runner=FnApiRunner"], shared=str(tmp_path / "shared"))
    with beam_job("test", runner) as job:
        [wheel] = job.pipeline.options.view_as(SetupOptions).extra_packages
        shipped, site = contents(wheel), install(wheel, tmp_path / "site")
    assert "clicktide/pipeline/report/templates/report.html" in shipped
    [metadata] = site.glob("*.dist-info/METADATA")
    assert "Requires-Dist: tfx" in metadata.read_text()

    environment = os.environ | {"PYTHONPATH": str(site)}
    subprocess.run([sys.executable, "-c", PACK_AGAIN], cwd=tmp_path, env=environment, check=True)
    assert contents(tmp_path / Path(wheel).name) == shipped
