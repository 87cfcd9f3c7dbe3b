"""Every command as a typed function. Each is imported on first use, so this module is light."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from clicktide.features.importers import import_dataset
    from clicktide.pipeline.demo import demo
    from clicktide.pipeline.experiments.comparing import compare
    from clicktide.pipeline.experiments.tuning import tune
    from clicktide.pipeline.queries.asking import rank, recommend
    from clicktide.pipeline.queries.inspecting import features
    from clicktide.pipeline.queries.scoring import score
    from clicktide.pipeline.runner import open_pipeline, refresh, rollback, run
    from clicktide.pipeline.setting_up import check, init
    from clicktide.pipeline.status import report, status

_MODULES = {
    "check": "pipeline.setting_up",
    "compare": "pipeline.experiments.comparing",
    "demo": "pipeline.demo",
    "features": "pipeline.queries.inspecting",
    "import_dataset": "features.importers",
    "init": "pipeline.setting_up",
    "open_pipeline": "pipeline.runner",
    "rank": "pipeline.queries.asking",
    "recommend": "pipeline.queries.asking",
    "refresh": "pipeline.runner",
    "report": "pipeline.status",
    "rollback": "pipeline.runner",
    "run": "pipeline.runner",
    "score": "pipeline.queries.scoring",
    "status": "pipeline.status",
    "tune": "pipeline.experiments.tuning",
}
__all__ = [
    "check",
    "compare",
    "demo",
    "features",
    "import_dataset",
    "init",
    "open_pipeline",
    "rank",
    "recommend",
    "refresh",
    "report",
    "rollback",
    "run",
    "score",
    "status",
    "tune",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"clicktide.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
