from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from clicktide.features.simulator import AUDIENCE_SHOP, Shop, simulate, traffic
from clicktide.schemas.base import DAY
from clicktide.schemas.config import load_config
from clicktide.schemas.errors import InputError

SMALL = Shop(users=200, items=100, days=3, impressions_per_day=1_000)
TABLES = ["impressions", "prices.parquet", "items.parquet", "users.parquet", "truth/users.parquet"]


def joined(folder):
    """Each impression with its price state, its item's category and the truth about its user."""
    impressions, prices, items, _, truth = (pd.read_parquet(folder / name) for name in TABLES)
    prices = prices.rename(columns={"price": "logged_price"}).reset_index(names="state")
    rows = pd.merge_asof(impressions, prices, on="timestamp", by="item_id")
    rows = rows.merge(items, on="item_id").merge(truth, on="user_id", how="left")
    day = (rows.timestamp - rows.timestamp.min() // DAY * DAY) // DAY
    return rows.assign(day=day, cut=(1 - rows.price / rows.list_price).round(2))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return simulate(Shop(), tmp_path_factory.mktemp("shop")).parent


@pytest.fixture(scope="module")
def rows(folder):
    return joined(folder)


def test_writes_a_valid_config_and_says_that_it_is_synthetic(folder):
    config = load_config(folder / "clicktide.yaml")
    assert config.output == folder / "output"
    assert len(list((folder / "impressions").iterdir())) == 14
    assert "synthetic" in (folder / "SYNTHETIC.txt").read_text()


def test_shown_prices_are_the_logged_ones(folder, rows):
    assert (rows.price == rows.logged_price).all()
    assert set(rows.cut) == {step / 100 for step in range(0, 51, 5)}
    prices = pd.read_parquet(folder / "prices.parquet")
    assert not prices.duplicated(["item_id", "timestamp"]).any()
    assert (prices.timestamp % DAY // 3600).nunique() == 24


def test_requests_show_distinct_items_and_the_top_is_clicked_more(rows):
    assert not rows.duplicated(["request_id", "item_id"]).any()
    assert (rows.position == rows.groupby("request_id").cumcount() + 1).all()
    assert rows.groupby("position").clicked.mean().is_monotonic_decreasing
    assert 0.11 < rows.clicked.mean() < 0.13
    assert 0.04 < rows.user_id.isna().mean() < 0.06
    assert 0.55 < roc_auc_score(rows.clicked, rows.baseline_score) < 0.65


def test_a_cut_moves_everyone_and_the_sensitive_most(rows):
    rate = rows.groupby(["price_sensitivity", rows.cut.between(0.25, 0.35).where(rows.cut > 0, -1)])
    rates = rate.clicked.mean().unstack()
    insensitive, sensitive = rates[True] / rates[-1]
    assert 1.1 < insensitive < 1.6
    assert sensitive > 2.5


def test_tastes_and_repeat_interest(rows):
    known = rows.dropna(subset="user_id")
    own = known.category.str[1:].astype(int) % 4 == known.segment
    assert known.clicked[own].mean() > 1.8 * known.clicked[~own].mean()
    earlier = known.groupby(["user_id", "item_id"]).clicked.cumsum() - known.clicked
    assert known.clicked[own & (earlier > 0)].mean() > 1.5 * known.clicked[own].mean()


def test_weekends_promotions_arrivals_and_skew(rows):
    volume = rows.groupby("day").size()
    assert volume[[5, 6, 8, 12, 13]].min() > 1.15 * volume.drop([5, 6, 8, 12, 13]).max()
    assert set(rows.day[rows.promotion]) == {8}
    assert (rows.timestamp >= rows.valid_from).all()
    assert rows.item_id[rows.day == 13].isin(rows.item_id[rows.day < 13]).mean() < 1
    assert rows.user_id.nunique() > 2_100
    exposure = rows.item_id.value_counts(normalize=True)
    assert exposure.head(len(exposure) // 10).sum() > 0.4


def test_more_days_only_add_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(traffic, "BATCH_ROWS", 300)
    simulate(SMALL, tmp_path / "short")
    simulate(replace(SMALL, days=11), tmp_path / "long")
    for name in TABLES:
        short, long = (pd.read_parquet(tmp_path / run / name) for run in ("short", "long"))
        assert len(long) > len(short)
        pd.testing.assert_frame_equal(short, long.head(len(short)))
    assert pd.read_parquet(tmp_path / "long/impressions").timestamp.is_monotonic_increasing


def test_a_second_simulation_replaces_the_logs_and_keeps_the_config(tmp_path):
    config = simulate(SMALL, tmp_path)
    config.write_text("# edited")
    first = pd.read_parquet(tmp_path / "impressions/2025-03-03.parquet")
    simulate(replace(SMALL, days=1, seed=1), tmp_path)
    second = pd.read_parquet(tmp_path / "impressions")
    assert (second.timestamp // DAY).nunique() == 1
    assert not first.equals(second)
    assert config.read_text() == "# edited"


def test_other_logs_are_never_overwritten(tmp_path):
    (tmp_path / "prices.parquet").write_text("real")
    with pytest.raises(InputError, match=r"prices\.parquet is not the simulator's own"):
        simulate(SMALL, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["real"]


@pytest.mark.parametrize(
    "setting", [{"days": 0}, {"anonymous_share": 2}, {"categories": 2}, {"seed": -1}]
)
def test_bad_settings(setting):
    with pytest.raises(InputError, match=f"got {next(iter(setting.values()))}"):
        Shop(**setting)


def test_the_smallest_shop(tmp_path):
    simulate(Shop(users=1, items=1, days=2, impressions_per_day=1), tmp_path)
    assert list(joined(tmp_path).item_id) == ["i0", "i0"]


def earlier_days(rows, keys, column):
    """For each row, the column's sum over earlier days' rows with the same keys."""
    daily = rows.groupby([*keys, "day"])[column].sum()
    return rows.join((daily.groupby(keys).cumsum() - daily).rename("sum"), on=[*keys, "day"])["sum"]


def oracle_aucs(rows):
    """On the last 3 days: with true tastes, price and counters; then with the audience too."""
    rows = rows.assign(shown=1)

    def click_rate(*keys):
        clicks, shown = (earlier_days(rows, list(keys), name) for name in ("clicked", "shown"))
        return (clicks + 0.6) / (shown + 5)

    taste = rows.category.str[1:].astype(int) == rows.segment
    counters = [click_rate("item_id"), click_rate("state"), click_rate("user_id", "item_id")]
    plain = np.column_stack([taste, rows.cut, np.log(rows.position), *np.log(counters)])
    alike = earlier_days(rows, ["state", "segment"], "clicked")
    audience = (alike + 0.25) / (earlier_days(rows, ["state"], "clicked") + 1)
    held_out = rows.day > rows.day.max() - 3
    for inputs in (plain, np.column_stack([plain, audience])):
        model = LogisticRegression(solver="newton-cholesky").fit(
            inputs[~held_out], rows.clicked[~held_out]
        )
        yield roc_auc_score(rows.clicked[held_out], model.decision_function(inputs[held_out]))


def test_only_earlier_clickers_reveal_a_price_states_audience(tmp_path):
    rows = joined(simulate(AUDIENCE_SHOP, tmp_path).parent)
    assert 380_000 < len(rows) < 420_000
    assert rows.groupby(["item_id", "day"]).clicked.sum().median() >= 15
    without, with_audience = oracle_aucs(rows)
    assert with_audience - without >= 0.06
