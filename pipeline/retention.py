"""Removes what is no longer needed, so that disk use levels off and deleted users disappear.

Reports, artifacts and examples are trimmed as a run goes, so killed nights do not add up either.
"""

import hashlib
import shutil
from collections.abc import Iterable
from pathlib import Path

from clicktide.features.reading import read_deletions
from clicktide.pipeline.job import LOG, Job
from clicktide.pipeline.live import earlier_weights, versions
from clicktide.pipeline.output_folder import write_atomically
from clicktide.pipeline.stages.reading import hiding_cells
from clicktide.schemas.models import MODEL_NAMES

METADATA_BYTES = 64 * 2**20
"""ML Metadata cannot delete, so a store of this size is set aside for a new one."""


def forget_deleted_users(job: Job) -> None:
    """When the deletions change, remove everything that can hold raw user ids."""
    places = job.places
    with hiding_cells(job.config):
        digest = hashlib.sha256(repr(read_deletions(job.config)).encode()).hexdigest()
    if not places.deletions.exists() or places.deletions.read_text() != digest:
        logs = [log for log in places.reports.glob(f"*/{LOG}") if log.parent != job.report_folder]
        _remove(job, [places.examples, places.artifacts, places.rejects, *logs])
        write_atomically(places.deletions, digest)


def trim_runs(job: Job, folder: Path, keep: int) -> None:
    """Of a folder with a child for each run, keep this run's and the `keep` newest others."""
    others = sorted((run for run in folder.glob("*/") if run.name != job.run_id), reverse=True)
    _remove(job, others[keep:])


def trim_examples(job: Job, first_day: str, used: Iterable[Path]) -> None:
    """Remove the days before the window, and other builds of the days that this run uses."""
    used = set(used)
    renewed = {(day.parent, day.name[:10]) for day in used}
    unused = set(job.places.examples.glob("*/*")) - used
    _remove(job, [d for d in unused if d.name < first_day or (d.parent, d.name[:10]) in renewed])


def apply_retention(job: Job, failed: bool) -> None:
    """Never removes a live version, the one that a rollback would restore, or this run's report."""
    places, retention = job.places, job.config.retention
    trim_runs(job, places.reports, retention.reports - 1)
    if failed:  # The disk may be full, and the next run needs room to read the logs.
        _remove(job, [places.artifacts])
    needed = set()
    for name in MODEL_NAMES:
        if found := versions(job.config, name):
            earlier = earlier_weights(found)
            found[0].store.clean()
            found[0].store.prune(retention.versions, {earlier.number} if earlier else set())
            kept = found[0].store.numbers()
            needed |= {places.optimizer(name, v.card.weights_id) for v in found if v.number in kept}
    _remove(job, set(places.optimizers.glob("*")) - needed)
    store = places.metadata
    unfinished = store.with_name(f"{store.name}-journal").exists()
    if store.exists() and store.stat().st_size > METADATA_BYTES and not unfinished:
        store.replace(store.with_stem("metadata-earlier"))


def _remove(job: Job, paths: Iterable[Path]) -> None:
    """A folder is moved to the scratch space first, so that a kill leaves none half deleted."""
    trash = job.places.work / "trash"
    for path in paths:
        if path.is_dir():
            shutil.move(path, trash)
            shutil.rmtree(trash)
        else:
            path.unlink(missing_ok=True)
