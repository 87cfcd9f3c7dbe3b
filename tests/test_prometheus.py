import datetime

from prometheus_client.parser import text_string_to_metric_families

from clicktide.pipeline.prometheus import write_metrics
from clicktide.schemas.results import DayVerdict, ModelResult, Rows, RunResult


def scrape(path):
    return {
        (sample.name.removeprefix("clicktide_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(path.read_text())
        for sample in family.samples
    }


def test_a_run_is_scraped_and_the_next_replaces_it(tmp_path):
    path = tmp_path / "clicktide.prom"
    awkward = 'a "stage"\nclicktide_last_run_exit_code 0'
    result = RunResult(
        exit_code=3,
        seconds={awkward: 1.5},
        rows={"impressions": Rows(read=10, used=9, rejected=1)},
        days=[DayVerdict(day=datetime.date(2024, 1, 1), accepted=False)],
        models={
            "caen": ModelResult(reasons=["worse"], metrics={"auc": 0.7, "gauc": None}),
            "dmfp": ModelResult(pushed=True, metrics={"recall@10": 0.2}),
        },
    )
    write_metrics(result, path)
    samples = scrape(path)
    assert samples["last_run_exit_code",] == 3
    assert samples["stage_duration_seconds", awkward] == 1.5
    assert samples["rows", "rejected", "impressions"] == 1
    assert samples["refused_days",] == 1
    assert (samples["model_refused", "caen"], samples["model_pushed", "dmfp"]) == (1, 1)
    assert samples["model_metric", "recall@10", "dmfp"] == 0.2
    assert ("model_metric", "gauc", "caen") not in samples

    write_metrics(RunResult(), path)
    assert ("model_pushed", "dmfp") not in scrape(path)
    assert list(tmp_path.iterdir()) == [path]
