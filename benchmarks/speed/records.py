"""Our pipeline's examples: as the input of the training part, and as a contender."""

import shutil
import time
from pathlib import Path

import pandas as pd

from benchmarks.measure import Result
from clicktide.features.days import build_days
from clicktide.features.simulator.logs import CONFIG
from clicktide.features.snapshot import write_id_counts
from clicktide.pipeline.job import Job
from clicktide.pipeline.stages import reading
from clicktide.pipeline.stages.examples import ID_COUNTS, build_examples, index_for
from clicktide.schemas.config import load_config
from clicktide.schemas.models import MODEL_NAMES

SHARDS = "shards.parquet"


def write(logs: str, folder: str) -> Result:
    """Both models' examples of the last two days, and a vocabulary of the whole catalogue."""
    job = _job(logs, folder)
    plan = reading.read(job)
    index = index_for(job, plan, job.config.features)
    shards = [
        {"model": model, "file": str(file.relative_to(folder)), "rows": day.rows // len(day.files)}
        for model in MODEL_NAMES
        for day in build_days(
            index, model, [plan.eval_last - 1, plan.eval_last], job.places.examples / model
        )
        for file in day.files
    ]
    pd.DataFrame(shards).to_parquet(Path(folder, SHARDS))

    path = Path(folder, ID_COUNTS)
    write_id_counts(index, "interactions", plan.train_days, path)
    counts = [pd.read_parquet(path)]
    for name in ("user", "item"):
        ids = pd.read_parquet(job.config.data.sources[f"{name}s"].path)[f"{name}_id"]
        counts.append(pd.DataFrame({"vocabulary": name, "id": ids, "count": 1}))
    pd.concat(counts).groupby(["vocabulary", "id"], as_index=False).sum().to_parquet(path)
    shutil.rmtree(job.places.work)
    return {}


def examples_stage(logs: str, folder: str) -> Result:
    """The stages of `clicktide run` that lead from the logs to the ranker's TFRecords."""
    start, job = time.perf_counter(), _job(logs, folder)
    build_examples(job, reading.read(job), "caen", job.work)
    return {"seconds": job.result().seconds | {"without imports": time.perf_counter() - start}}


def _job(logs: str, output: str) -> Job:
    settings = load_config(Path(logs, CONFIG)).model_copy(update={"output": Path(output)})
    job = Job(config=settings, run_id="speed", now=int(time.time()))
    job.work.mkdir(parents=True)
    return job
