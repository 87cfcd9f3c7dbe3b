"""The `beam` section: what it refuses, and what it leaves alone."""

import pytest
import yaml

from clicktide.features.runners.jobs import beam_job
from clicktide.pipeline import stamps
from clicktide.pipeline.job import Job
from clicktide.schemas.config import load_config
from clicktide.schemas.errors import InputError
from clicktide.schemas.runner import Runner

FLINK = "--runner=FlinkRunner"
IN_PROCESS = "--runner=FnApiRunner"


def config_with(folder, **sections):
    path = folder / "clicktide.yaml"
    path.write_text(yaml.safe_dump({"data": {"impressions": "logs"}, "output": "out", **sections}))
    return load_config(path)


@pytest.mark.parametrize(
    ("options", "shared", "message"),
    [
        ([], "shared", "beam.options: name one runner"),
        (["--runner="], "shared", "beam.options: name one runner"),
        ([FLINK, "--runner=SparkRunner"], "shared", "beam.options: name one runner"),
        (["--runner", "FlinkRunner"], "shared", "entry 2 must have the form --name=value"),
        ([FLINK, "--parallelism 2"], "shared", "entry 2 must have the form --name=value"),
        ([FLINK, "--streaming"], "shared", "--streaming cannot be used"),
        ([FLINK, "--s3_secret_access_key=hunter2"], "shared", "copied into every report"),
        ([FLINK], None, "beam.shared: Input should be a valid string"),
        ([FLINK], "shared/*", "beam.shared: expected one folder"),
        (["--runner=DataflowRunner"], "shared", "shared must be a bucket's URL"),
    ],
)
def test_a_bad_section_is_refused_on_loading(tmp_path, options, shared, message):
    with pytest.raises(InputError, match=message) as refusal:
        config_with(tmp_path, beam={"options": options, "shared": shared})
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("options", "shared", "message"),
    [
        (["--runner=Flonk"], "{}", "beam.options: Unexpected pipeline runner: Flonk"),
        (["--runner=no.such.Runner"], "{}", "beam.options: No module named"),
        ([IN_PROCESS, "--parallelism=many"], "{}", "beam.options: argument --parallelism: invalid"),
        ([IN_PROCESS], "nowhere:/{}", "beam.shared: Unable to get filesystem"),
    ],
)
def test_what_beam_refuses_is_bad_input_too(tmp_path, options, shared, message):
    runner = Runner(options=options, shared=shared.format(tmp_path))
    with pytest.raises(InputError, match=message), beam_job("test", runner):
        pass


def test_a_shared_folder_is_relative_to_the_config(tmp_path):
    for given, meant in {"scratch": str(tmp_path / "scratch"), "s3://b/x": "s3://b/x"}.items():
        config = config_with(tmp_path, beam={"options": [FLINK], "shared": given})
        assert config.beam.shared == meant


def test_another_runner_is_no_reason_to_run_again(tmp_path):
    def stamp(**sections):
        return stamps._settings(Job(config=config_with(tmp_path, **sections), run_id="", now=0))

    assert stamp(beam={"options": [FLINK], "shared": "scratch"}) == stamp() != stamp(seed=1)
