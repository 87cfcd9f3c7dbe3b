"""Synthetic results of every kind of run."""

import datetime

import numpy as np

from clicktide.pipeline.evaluation.analysis import evaluate, load_evaluation
from clicktide.pipeline.model_gate import judge
from clicktide.schemas.base import DAY
from clicktide.schemas.model_gate import ModelGate
from clicktide.schemas.results import Check, DayVerdict, ModelResult, RunResult
from tests.evaluation.synthetic import START, write

MARKUP = "<script>alert(1)</script>"
FIRST = datetime.date(2023, 10, 26)
LAST = FIRST + datetime.timedelta(20)


def model_result(name, columns, folder):
    evaluate(name, write(columns, folder / f"{name}.parquet"), folder / name)
    evaluation = load_evaluation(folder / name)
    checks = judge({name: evaluation}, {}, ModelGate()).checks[name]
    reasons = [check.reason for check in checks if not check.passed]
    prices = [(-26, 19.9, 0.1), (-15, 14.9, 0.45), (-9, 19.9, 0.15), (0, 15.9, 0.3)]
    states = [
        {"start": START + day * DAY, "price": price, "users": 12, "attention": attention}
        for day, price, attention in prices
    ]
    timeline = {"item_id": MARKUP, "timestamp": START, "states": states}
    return ModelResult(
        pushed=not reasons,
        refreshed=bool(reasons),
        path=f"runs/shop/serving/{name}/1700092800",
        reasons=reasons,
        checks=checks,
        metrics=evaluation.headline(),
        evaluation=str(folder / name),
        start="Warm, from the live model.",
        train_examples=400_000,
        train_examples_per_second=20_000,
        curve=[
            {
                "examples": 20_000 * i,
                "loss": 0.2 + 0.1 / i,
                "validation_loss": None if i % 5 else 0.22,
            }
            for i in range(1, 21)
        ],
        timelines=[timeline] if name == "caen" else [],
    )


def days(refused):
    random = np.random.default_rng(0)
    for number in range(21):
        accepted = number != refused
        rows = random.normal(20_000, 1500) * (1 if accepted else 0.1)
        reason = f"The day has {rows:,.0f} impressions, where 20,000 are usual."
        yield DayVerdict(
            day=FIRST + datetime.timedelta(number),
            accepted=accepted,
            checks=[Check(name="volume", passed=accepted, reason=reason, value=rows)],
            measures={"impressions": rows, "click_rate": random.normal(0.05, 0.003), "unknown": 0},
        )


def run_result(models, refused_day=9, **fields):
    usual = {
        "run_id": "20231116T020000",
        "started": datetime.datetime(2023, 11, 16, 2, tzinfo=datetime.UTC),
        "version": "0.1.0",
        "exit_code": 3 if any(model.reasons for model in models.values()) else 0,
        "summary": "A night of a synthetic shop.",
        "rows": {
            "impressions": {
                "read": 420_003,
                "used": 420_000,
                "rejected": 3,
                "reasons": {MARKUP: 3},
            },
            "prices": {"read": 900, "used": 900},
        },
        "seconds": {"examples": 6.1, "training": 31.5, "evaluation": 4.2, "push": 0.3},
        "window": {
            "train_first": FIRST,
            "train_last": LAST - datetime.timedelta(1),
            "eval_first": LAST,
            "eval_last": LAST,
        },
        "days": list(days(refused_day)),
        "config": {"data": {"impressions": {"path": MARKUP, "where": "user_id != 'shopper-1'"}}},
    }
    return RunResult(models=models, **usual | fields)
