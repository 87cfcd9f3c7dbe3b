"""Removes what is no longer needed, so that disk use levels off and deleted users disappear."""

import hashlib
import shutil
from collections.abc import Iterable
from pathlib import Path

from clicktide.features.reading import read_deletions
from clicktide.pipeline.job import Job
from clicktide.pipeline.live import earlier_weights, versions
from clicktide.pipeline.output_folder import write_atomically
from clicktide.schemas.models import MODEL_NAMES
from clicktide.schemas.results import RunResult


def forget_deleted_users(job: Job) -> None:
    """When the deletions change, remove everything that holds raw user ids."""
    places = job.places
    digest = hashlib.sha256(repr(read_deletions(job.config)).encode()).hexdigest()
    if not places.deletions.exists() or places.deletions.read_text() != digest:
        remove([places.examples, places.artifacts, places.rejects], via=places.work)
        write_atomically(places.deletions, digest)


def apply_retention(job: Job, result: RunResult) -> None:
    """Never removes a live version, the one that a rollback would restore, or this run's files."""
    places, retention = job.places, job.config.retention
    needed = set()
    for name in MODEL_NAMES:
        if found := versions(job.config, name):
            earlier = earlier_weights(found)
            found[0].store.clean()
            found[0].store.prune(retention.versions, {earlier.number} if earlier else set())
            needed |= {places.optimizer(name, v.card.weights_id) for v in (found[0], earlier) if v}
    outdated = [path for path in places.optimizers.glob("*") if path not in needed]
    outdated += sorted(places.reports.glob("*/"))[: -retention.reports]
    if result.window:
        outdated += [path for path in places.artifacts.glob("*") if path.name != job.run_id]
        outdated += _outdated_examples(job, str(result.window.train_first))
    else:
        outdated += sorted(places.artifacts.glob("*"))[: -retention.versions]
    remove(outdated, via=places.work)


def _outdated_examples(job: Job, first_day: str) -> list[Path]:
    """Days before the window, and days that this run has built anew."""
    links = (job.places.artifacts / job.run_id).glob("*/examples/*/Split-*/*")
    used = {link.resolve().parent for link in links}
    renewed = {(day.parent, day.name[:10]) for day in used}
    return [
        day
        for day in job.places.examples.resolve().glob("*/*")
        if day not in used and (day.name < first_day or (day.parent, day.name[:10]) in renewed)
    ]


def remove(paths: Iterable[Path], via: Path) -> None:
    """Move each into the scratch folder first, so that a kill leaves none half deleted."""
    trash = via / "trash"
    for path in paths:
        if path.exists():
            trash.mkdir(parents=True, exist_ok=True)
            shutil.move(path, trash / path.name)
            shutil.rmtree(trash)
