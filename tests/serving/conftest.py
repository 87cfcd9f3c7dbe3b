"""One pipeline run and one refresh, which all the serving tests share and none may change."""

import shutil

import pandas as pd
import pytest

from clicktide.models.serving.session import SessionModel
from clicktide.pipeline.live import require_live
from tests.serving import shop


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    shop.train(folder)
    return folder


@pytest.fixture(scope="session")
def private(trained, tmp_path_factory):
    """The same weights and snapshot time, with `serving.histories: false`."""
    folder = tmp_path_factory.mktemp("private")
    shop.refresh_without_histories(trained, folder)
    return folder


@pytest.fixture(scope="session")
def config(trained):
    return shop.config_in(trained)


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "shop", symlinks=True)


@pytest.fixture(scope="session")
def caen(config):
    with SessionModel(require_live(config, "caen").path) as model:
        yield model


@pytest.fixture(scope="session")
def dmfp(config):
    with SessionModel(require_live(config, "dmfp").path) as model:
        yield model


@pytest.fixture(scope="session")
def impressions(trained):
    """The raw log, the held-back day included."""
    rows = pd.read_parquet(trained / "impressions")
    return rows.assign(user_id=rows.user_id.fillna(""))


@pytest.fixture(scope="session")
def clicks(impressions):
    """Each user's (item, timestamp) pairs, oldest first."""
    rows = impressions[(impressions.clicked == 1) & (impressions.user_id != "")]
    found = {}
    for row in rows.sort_values("timestamp", kind="stable").itertuples():
        found.setdefault(row.user_id, []).append((row.item_id, row.timestamp))
    return found
