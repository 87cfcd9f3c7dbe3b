"""`tune`: a resumable search with Optuna, on the days before the evaluation's."""

import hashlib
import math
from typing import Any
from urllib.parse import quote

import optuna
import yaml
from pydantic import BaseModel

from clicktide.pipeline.experiments.comparing import SHOWN
from clicktide.pipeline.experiments.trials import run_trial
from clicktide.pipeline.experiments.variants import with_changes
from clicktide.pipeline.experiments.workbench import Protocol, open_workbench
from clicktide.pipeline.job import progress
from clicktide.pipeline.output_folder import open_output
from clicktide.schemas.config import Config, ConfigLike, load_config
from clicktide.schemas.errors import ClicktideError, InputError
from clicktide.schemas.models import ModelName

STUDIES = "tuning.sqlite"


class Tuning(BaseModel):
    protocol: str
    metric: str
    trials: int
    configured: float
    """The metric of the config as it is."""
    best: float
    """The best of many trials, so somewhat lucky. `compare` gives a fair figure."""
    section: dict[str, Any]

    def render(self) -> str:
        return (
            f"# {self.protocol}.\n# {self.metric}: {self.configured:.4f} as configured, "
            f"{self.best:.4f} for the best of {self.trials} trials:\n{yaml.safe_dump(self.section)}"
        )


def tune(
    config: ConfigLike, *, model: ModelName = "caen", trials: int = 20, protocol: Protocol = "time"
) -> Tuning:
    """Search until there are `trials` finished trials for this config and these logs."""
    config, metric = load_config(config), SHOWN[model][0]
    if trials < 1:
        raise InputError(f"--trials must be 1 or more, got {trials}")
    open_output(config.output)
    with open_workbench(config, model, protocol, for_tuning=True) as bench:
        settings = config.model_dump_json(include={model, "features", "split", "seed", "timezone"})
        name = hashlib.sha256(f"{model} {protocol} {settings} {bench.plan.digest}".encode())
        # SQLite reads a file name as a URI, so that any folder's name is safe in it.
        uri = quote((config.output / STUDIES).as_uri(), safe="/:")
        study = optuna.create_study(
            storage=f"sqlite:///{uri}?uri=true",
            study_name=name.hexdigest()[:16],
            direction="maximize",
            load_if_exists=True,
        )
        study.sampler = optuna.samplers.TPESampler(seed=config.seed + len(study.trials))

        def finished() -> list[optuna.trial.FrozenTrial]:
            return study.get_trials(states=[optuna.trial.TrialState.COMPLETE])

        def objective(trial: optuna.Trial) -> float:
            changes = _suggest(trial, model) if finished() else {}
            trial.set_user_attr("changes", changes)
            try:
                outcome = run_trial(bench, _changed(config, model, changes), config.seed)
            except ClicktideError:
                if not changes:
                    raise
                return 0.0  # it diverged
            value = float(outcome.replicates[metric][0])
            if not math.isfinite(value):
                raise InputError(f"{metric} is not defined on the rows held out for tuning.")
            progress.info("trial %d of %d: %s %.4f", len(finished()) + 1, trials, metric, value)
            return value

        study.optimize(objective, n_trials=max(trials - len(finished()), 0))
        description = bench.dataset(config.features).description
    best = _changed(config, model, study.best_trial.user_attrs["changes"])
    return Tuning(
        protocol=description,
        metric=metric,
        trials=len(finished()),
        configured=finished()[0].values[0],
        best=study.best_value,
        section={model: getattr(best, model).model_dump(mode="json", exclude_unset=True)},
    )


def _changed(config: Config, model: ModelName, changes: dict[str, Any]) -> Config:
    return with_changes(config, model, changes, "a trial")


def _suggest(trial: optuna.Trial, model: ModelName) -> dict[str, Any]:
    def between(key: str, low: float, high: float) -> dict[str, float]:
        return {key: float(f"{trial.suggest_float(key, low, high, log=True):.2g}")}

    changes: dict[str, Any] = {
        **between("training.learning_rate", 3e-4, 6e-3),
        **between("training.embedding_learning_rate", 0.01, 0.3),
        **between("training.embedding_damping", 0.01, 100),
    }
    if model == "caen":
        first = 2 ** trial.suggest_int("mlp", 7, 10)
        changes["mlp"] = [first, first // 2, first // 4]
        changes["width"] = 2 ** trial.suggest_int("width", 4, 6)
    else:
        changes["training.dropout"] = round(trial.suggest_float("dropout", 0, 0.6, step=0.1), 1)
        changes |= between("training.attention_penalty", 1e-4, 0.3)
        changes["hops"] = trial.suggest_int("hops", 2, 16)
        changes["width"] = 2 ** trial.suggest_int("width", 6, 8)
    return changes
