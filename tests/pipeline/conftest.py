"""Trained shops. A test copies one, which also shows that an output folder can be moved."""

import pytest

from tests.pipeline.shop import FIRST_NIGHT, Site


@pytest.fixture(autouse=True)
def _no_load_check(monkeypatch):
    """It starts TensorFlow anew for each export. Shared fixtures and subprocesses keep it."""
    from clicktide.models.serving import checks

    monkeypatch.setattr(checks, "_replay", lambda export: None)


@pytest.fixture(scope="session")
def trained_ranker(tmp_path_factory):
    site = Site.create(tmp_path_factory.mktemp("ranker"), models=["caen"])
    result = site.run(FIRST_NIGHT)
    assert result.exit_code == 0, result.summary
    return site


@pytest.fixture
def ranker(trained_ranker, tmp_path):
    """A shop with only the ranker, after its first night."""
    return trained_ranker.copy(tmp_path)


@pytest.fixture
def fresh(tmp_path):
    """A shop that has never been run."""
    return Site.create(tmp_path / "fresh", models=["caen"])
