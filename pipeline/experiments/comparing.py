"""`compare`: several variants of a model on the same rows."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel
from scipy import special

from clicktide.pipeline.evaluation import jackknife
from clicktide.pipeline.evaluation.view import Estimate
from clicktide.pipeline.experiments.trials import Trial, run_trial
from clicktide.pipeline.experiments.variants import AS_CONFIGURED, parse_variant
from clicktide.pipeline.experiments.workbench import Protocol, open_workbench
from clicktide.pipeline.job import progress
from clicktide.schemas.config import ConfigLike, load_config
from clicktide.schemas.errors import InputError
from clicktide.schemas.models import ModelName

DEFAULT_VARIANTS = {
    "caen": (AS_CONFIGURED, "item_encoder=none"),
    "dmfp": (AS_CONFIGURED, "dmfp_l", "dmfp_s"),
}
SHOWN = {"caen": ("auc", "gauc", "logloss"), "dmfp": ("ndcg@10", "recall@10", "recall@100", "auc")}
"""The first is the one whose difference the table gives."""


class Entry(BaseModel):
    variant: str
    metrics: dict[str, float]
    """Means over the seeds."""
    differences: dict[str, Estimate]
    """To the first variant. The 95% interval covers users and, from two seeds on, seeds."""
    seconds: float
    examples_per_second: float


class Comparison(BaseModel):
    model: ModelName
    protocol: str
    rows: int
    seeds: int
    entries: list[Entry]

    def render(self) -> str:
        """A Markdown table."""
        metrics = SHOWN[self.model]
        header = ["Variant", *metrics, f"{metrics[0]} less the first (95%)", "Seconds", "Rows/s"]
        table = [header, ["---"] * len(header)]
        for entry in self.entries:
            difference = ""
            if (found := entry.differences.get(metrics[0])) and found.interval:
                difference = "{:+.4f} ({:+.4f} to {:+.4f})".format(found.value, *found.interval)
            values = [f"{entry.metrics[m]:.4f}" if m in entry.metrics else "" for m in metrics]
            cost = [f"{entry.seconds:.0f}", f"{entry.examples_per_second:,.0f}"]
            table.append([entry.variant, *values, difference, *cost])
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in table]
        covered = "users and seeds" if self.seeds > 1 else "users, not the luck of the one seed"
        title = f"{self.protocol} ({self.rows:,} rows). Intervals cover {covered}."
        return "\n".join([title, "", *lines])


def compare(
    config: ConfigLike,
    variants: Sequence[str] = (),
    *,
    model: ModelName = "caen",
    seeds: int = 3,
    protocol: Protocol = "time",
) -> Comparison:
    """Train each variant cold with each seed. Without variants, ask what the encoder adds."""
    config = load_config(config)
    if seeds < 1:
        raise InputError(f"--seeds must be 1 or more, got {seeds}")
    configs = {
        text: parse_variant(config, model, text) for text in variants or DEFAULT_VARIANTS[model]
    }
    for text, variant in configs.items():
        if variant.features.sampled_negatives != config.features.sampled_negatives:
            raise InputError(f"The variant {text!r} changes the rows, so it cannot be compared.")
    trials: dict[str, list[Trial]] = {text: [] for text in configs}
    with open_workbench(config, model, protocol) as bench:
        for text, variant in configs.items():
            for seed in range(config.seed, config.seed + seeds):
                trials[text].append(trial := run_trial(bench, variant, seed))
                progress.info("%s, seed %d: %.1f s", text, seed, trial.seconds)
        dataset = bench.dataset(variant.features)
    first = next(iter(trials.values()))
    return Comparison(
        model=model,
        protocol=dataset.description,
        rows=dataset.test.rows,
        seeds=seeds,
        entries=[_entry(text, runs, first) for text, runs in trials.items()],
    )


def _entry(variant: str, trials: list[Trial], first: list[Trial]) -> Entry:
    metrics, differences = {}, {}
    for metric in trials[0].replicates:
        ours = np.array([trial.replicates[metric] for trial in trials])
        if np.isfinite(ours[:, 0]).all():
            metrics[metric] = float(ours[:, 0].mean())
            if trials is not first:
                theirs = np.array([trial.replicates[metric] for trial in first])
                differences[metric] = paired_difference(ours, theirs, trials[0].groups)
    return Entry(
        variant=variant,
        metrics=metrics,
        differences=differences,
        seconds=float(np.mean([trial.seconds for trial in trials])),
        examples_per_second=float(np.mean([trial.examples_per_second for trial in trials])),
    )


def paired_difference(ours: np.ndarray, theirs: np.ndarray, groups: np.ndarray) -> Estimate:
    """From two arrays of [seeds, replicates]."""
    difference = (ours - theirs).mean(axis=0)
    width = jackknife.half_widths(groups, difference[None])[0]
    if (seeds := len(ours)) > 1:
        variance = (ours[:, 0].var(ddof=1) + theirs[:, 0].var(ddof=1)) / seeds
        width = np.hypot(width, special.stdtrit(2 * seeds - 2, 0.975) * np.sqrt(variance))
    interval = (difference[0] - width, difference[0] + width) if np.isfinite(width) else None
    return Estimate(value=difference[0], interval=interval)
