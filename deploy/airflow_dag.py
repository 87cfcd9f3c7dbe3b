"""Nightly retraining on Airflow 3. clicktide keeps its own environment, apart from Airflow's."""

import datetime
import subprocess

from airflow.sdk import dag, task
from airflow.sdk.exceptions import AirflowFailException

CLICKTIDE = "/opt/clicktide/.venv/bin/clicktide"
CONFIG = "/srv/shop/clicktide.yaml"
NOT_WORTH_A_RETRY = {2: "the config or the logs cannot be used", 3: "a gate refused"}


# After midnight in the config's `timezone`, plus `split.settle`. One run makes up missed nights.
@dag(
    schedule="30 2 * * *",
    start_date=datetime.datetime(2025, 1, 1, tzinfo=datetime.UTC),
    catchup=False,
    max_active_runs=1,
)
def clicktide() -> None:
    @task(
        retries=2,
        retry_delay=datetime.timedelta(minutes=20),
        execution_timeout=datetime.timedelta(hours=12),
    )
    def retrain() -> None:
        finished = subprocess.run([CLICKTIDE, "run", CONFIG], check=False)
        if cause := NOT_WORTH_A_RETRY.get(finished.returncode):
            raise AirflowFailException(f"clicktide exited {finished.returncode}: {cause}")
        finished.check_returncode()  # a failure (1) or a held lock (4) is tried again

    retrain()


clicktide()
