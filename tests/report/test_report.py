import json
import subprocess
import sys

import numpy as np
import pytest

from clicktide.pipeline.report.frames import load_frames
from clicktide.pipeline.report.page import write_index, write_report
from clicktide.pipeline.report.tensorboard import tf, write_tensorboard
from clicktide.schemas.errors import InputError
from clicktide.schemas.results import CurvePoint, ModelResult, RunResult
from tests.evaluation.synthetic import ranker_columns
from tests.report.runs import MARKUP, model_result, run_result

REFUSED = {"pushed": False, "reasons": ["It is worse."]}


def changed(models, name, **fields):
    return models | {name: models[name].model_copy(update=fields)}


KINDS = {
    "CAEN and DMFP pushed": run_result,
    "CAEN refused, DMFP pushed": lambda m: run_result(changed(m, "caen", **REFUSED)),
    "Override: Launch day": lambda m: run_result(changed(m, "caen", override="Launch day")),
    "<h1>DMFP pushed": lambda m: run_result({"dmfp": m["dmfp"]}),
    "not click rates": lambda m: run_result(m, sampled_negatives=True),
    "holds no evaluation": lambda m: run_result(changed(m, "caen", evaluation="absent")),
    "The data gate refused the run": lambda m: run_result({}, 20, exit_code=3, window=None),
    "The run failed": lambda m: RunResult(exit_code=1, summary=MARKUP),
    "CAEN refreshed": lambda m: run_result({"caen": ModelResult(refreshed=True)}),
    "Nothing new was pushed": lambda m: RunResult(),
}


@pytest.mark.parametrize("expected", KINDS)
def test_every_kind_of_run_gets_a_report(models, tmp_path, expected):
    page = write_report(KINDS[expected](models), tmp_path / "1")
    assert expected in page.read_text()
    assert MARKUP not in page.read_text()
    assert len(load_frames(tmp_path / "1")) == 13
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {path.name for path in files} == {"report.html", "report.json", "index.html"}
    assert not any("shopper-" in path.read_text() for path in files)


@pytest.mark.parametrize("size", [0, 40])
def test_a_night_with_nothing_to_measure_gives_strict_json(tmp_path, size):
    columns = ranker_columns(0, size) | {"label": np.zeros(size, int)}
    model = model_result("caen", columns, tmp_path)
    model.curve[0].loss = float("nan")
    page = write_report(run_result({"caen": model}), tmp_path / "reports" / "1")
    assert "AUC cannot be measured" in page.read_text()
    report = json.loads(page.with_suffix(".json").read_text(), parse_constant=pytest.fail)
    assert report["result"]["models"]["caen"]["metrics"]["auc"] is None
    assert load_frames(page.parent)["slices"].candidate.isna().all()
    assert "1/report.html" in write_index(tmp_path / "reports").read_text()


def test_frames_hold_the_figures_and_load_without_tensorflow(models, tmp_path):
    folder = write_report(run_result(models), tmp_path / "1").parent
    frames = load_frames(folder)
    metrics = frames["metrics"].set_index(["model", "metric", "scorer"]).value
    assert metrics["caen", "auc", "candidate"] == models["caen"].metrics["auc"]
    assert metrics["dmfp", "recall@80", "candidate"] == models["dmfp"].metrics["recall@80"]
    slices = frames["slices"].query("model == 'caen' and caveat == ''")
    assert slices.difference.is_monotonic_increasing
    assert MARKUP in set(slices["slice"])
    script = (
        "import sys; from clicktide.pipeline.report.frames import load_frames; "
        "load_frames(sys.argv[1]); sys.exit('tensorflow' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, folder], check=True)
    with pytest.raises(InputError, match=r"report\.json"):
        load_frames(tmp_path)


def test_the_index_and_history_come_from_sibling_reports(tmp_path):
    (tmp_path / "0").mkdir()
    (tmp_path / "0" / "report.json").write_text("{damaged")
    for run_id, auc in (("1", 0.7), ("3", 0.5), ("2", 0.6)):
        model = ModelResult(pushed=auc > 0.5, metrics={"auc": auc})
        write_report(run_result({"caen": model}), tmp_path / run_id)
    assert load_frames(tmp_path / "2")["history"].value.tolist() == [0.7, 0.6]
    index = (tmp_path / "index.html").read_text()
    assert index.index('"3/report.html') < index.index('"2/report.html') < index.index('"1/report')
    (tmp_path / "1" / "report.json").unlink()
    assert "1/report.html" not in write_index(tmp_path).read_text()


def test_tensorboard_log_holds_the_curve(tmp_path):
    curve = [
        CurvePoint(examples=8, loss=0.5),
        CurvePoint(examples=16, loss=0.25, validation_loss=1),
    ]
    write_tensorboard(curve, tmp_path)
    [log] = tmp_path.glob("events.out.tfevents.*")
    found = [
        (
            event.step,
            value.tag,
            tf.make_ndarray(value.tensor),
            value.metadata.plugin_data.plugin_name,
        )
        for event in tf.compat.v1.train.summary_iterator(str(log))
        for value in event.summary.value
    ]
    points = [(8, "loss", 0.5), (16, "loss", 0.25), (16, "validation_loss", 1)]
    assert found == [(*point, "scalars") for point in points]
