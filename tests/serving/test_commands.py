"""`rank`, `recommend` and `features`, as typed at a terminal."""

import json
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from clicktide.features.calendar import to_date
from clicktide.pipeline.cli import app
from clicktide.pipeline.client import ServingError
from clicktide.pipeline.output_folder import lock
from clicktide.pipeline.queries.asking import rank, recommend
from clicktide.pipeline.queries.inspecting import features
from clicktide.pipeline.queries.local import LocalTransport
from clicktide.pipeline.queries.moment import choose_moment
from clicktide.schemas.base import DAY
from clicktide.schemas.errors import InputError
from tests.serving import shop
from tests.serving.calls import rank_live, recent_inputs, recommend_live, text
from tests.serving.shop import BOUNDARY, HISTORY, NOON
from tests.test_client import Models, grpc_double, rest_double

pytestmark = pytest.mark.xdist_group("serving")


@pytest.fixture
def loaded(monkeypatch, caen, dmfp):
    """Spares each command the loading of the models."""
    monkeypatch.setattr(
        LocalTransport, "_model", lambda _, name: {"caen": caen, "dmfp": dmfp}[name]
    )


def command(folder, line):
    name, *options = line.split()
    arguments = [name, str(folder / "clicktide.yaml"), *options]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def scores_of(answer):
    return {row["item_id"]: row["score"] for row in json.loads(answer)["items"]}


def test_a_fresh_process_prints_the_answer_and_nothing_else(trained):
    script = "from clicktide.pipeline.cli import main; main()"
    arguments = ["recommend", str(trained / "clicktide.yaml"), "--user", "u1", "--json"]
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    answer = json.loads(done.stdout)
    assert (answer["at"]["timestamp"], answer["at"]["source"]) == (BOUNDARY, "snapshot")
    assert (answer["models"], len(answer["items"])) == (["dmfp", "caen"], 10)


def test_rank_sends_every_option(trained, loaded, caen):
    answer = command(
        trained,
        "rank --user u1 --item i10 --items i11,i12,i13 --exclude i13 --at 2025-03-09T12:00 --json "
        f"--price i11=3.5 --recent i5@{NOON - 60} --column device=app --column battery=0.5 "
        "--column badge=top --column badge:i12=new --column distance=1 --column promotion:i11=1",
    )
    items = ["i10", "i11", "i12"]
    sent = {"prices": [[-1, 3.5, -1]], "promotion": [[-1, 1, -1]]}
    sent |= {"badge": text([["top", "top", "new"]]), **recent_inputs([[("i5", NOON - 60)]])}
    expected = dict(zip(items, rank_live(caen, ["u1"], items, **sent)[0], strict=True))
    assert scores_of(answer) == pytest.approx(expected, abs=1e-6)
    assert list(scores_of(answer)) == sorted(items, key=expected.get, reverse=True)


def test_recommend_ranks_what_the_retriever_found(config, trained, loaded, dmfp):
    [found], _ = recommend_live(dmfp, ["u1"], 21)
    line = f"recommend --user u1 -k 3 --candidates 20 --at {NOON} --exclude {found[0]} --json"
    best = rank(config, "u1", found[1:], at=NOON, columns={"badge": "top"}).items[:3]
    answer = scores_of(command(trained, f"{line} --column badge=top"))
    assert answer == pytest.approx({row.item_id: row.score for row in best}, abs=1e-6)


def test_recommend_without_a_ranker_is_the_retriever_alone(config, loaded, dmfp):
    alone = config.model_copy(update={"models": ("dmfp",)})
    answer = recommend(alone, "u1", 1000, at=NOON)
    assert [row.item_id for row in answer.items][:10] == recommend_live(dmfp, ["u1"])[0][0]
    assert "The catalogue has only" in answer.render()
    with pytest.raises(InputError, match="--price and --column are for caen"):
        recommend(alone, "u1", prices={"i1": 2})
    with pytest.raises(InputError, match="This needs caen"):
        rank(alone, "u1", ["i1"])


def test_the_answer_says_which_time_was_used(config, trained, loaded):
    line = "rank --user u1 --item i1"
    assert "at 2025-03-09 00:00:00 UTC, the snapshot's time" in command(trained, line)
    line += " --recent i2@2025-03-09T08:00"
    assert "08:00:01 UTC, just after the last recent event" in command(trained, line)
    assert "are ignored: 1" in command(trained, f"{line} --at 2025-03-09T08:00")
    assert "The snapshot is later" in command(trained, f"{line} --at 2025-03-01")
    started = time.time()
    moment = choose_moment(config, None, int(started) - DAY)
    assert moment.source == "now"
    assert moment.timestamp >= started


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Name the items"),
        ("--item i1 --at noon", "--at: expected a time"),
        ("--item i1 --price i1", "--price: expected ITEM=PRICE"),
        ("--item i1 --price i1=cheap", "--price: expected a number"),
        ("--item i1 --price i1=nan", "--price: expected a price above 0"),
        ("--item i1 --price i2=3", "'i2' is not among the items"),
        ("--item i1 --recent i2", "--recent: expected ITEM@TIME"),
        ("--item i1 --recent i2@soon", "--recent: expected a time"),
        ("--item i1 --column device", "--column: expected NAME=VALUE"),
        ("--item i1 --column colour=red", "has no column 'colour'"),
        ("--item i1 --column battery=full", "battery: expected a number"),
        ("--item i1 --column device:i1=app", "one value for the whole request"),
        ("--item i1 --server ftp://127.0.0.1", "expected a URL"),
    ],
)
def test_bad_options_are_explained(trained, loaded, options, message):
    with pytest.raises(InputError, match=message):
        command(trained, f"rank --user u1 {options}")


def test_a_query_before_any_push_says_what_to_do(config, tmp_path):
    with pytest.raises(InputError, match="Use `clicktide run` first"):
        recommend(config.model_copy(update={"output": tmp_path}), "u1")


@pytest.mark.parametrize(("double", "scheme"), [(rest_double, "http://"), (grpc_double, "")])
def test_a_server_takes_the_place_of_the_local_models(
    config, tmp_path, monkeypatch, double, scheme
):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    elsewhere, models = config.model_copy(update={"output": tmp_path}), Models()
    with double(models) as port:
        address = f"{scheme}127.0.0.1:{port}"
        answer = recommend(elsewhere, "u1", 2, prices={"a": 1}, server=address)
        assert [(row.item_id, row.score) for row in answer.items] == [("a", 0.625), ("茶", 0.5)]
        assert answer.at.source == "now"
        del models.signatures["caen"]["rank"]
        with pytest.raises(ServingError, match="it has no signature 'rank'"):
            rank(elsewhere, "u1", ["a"], server=address)


def test_features_shows_a_logged_row_as_the_raw_logs_have_it(trained, impressions, clicks):
    prices = pd.read_parquet(trained / "prices.parquet").sort_values("timestamp")
    stored = prices[prices.timestamp < BOUNDARY].groupby("item_id").last()
    today = impressions[impressions.timestamp > NOON].dropna()
    row = next(
        row
        for row in today[today.price < 0.8 * today.item_id.map(stored.price)].itertuples()
        if any(BOUNDARY <= time < row.timestamp for _, time in clicks.get(row.user_id, []))
        and 5 < len(clicks[row.user_id]) < HISTORY
    )
    line = f"features --user {row.user_id} --item {row.item_id} --at {row.timestamp}"
    view = json.loads(command(trained, line))

    assert (view["logged"], view["snapshot_time"]) == (True, BOUNDARY)
    assert view["columns"]["device"] == row.device
    assert view["columns"]["distance"] == pytest.approx(row.distance)
    events = [(time, item) for item, time in clicks[row.user_id] if time < row.timestamp]
    assert sorted((e["timestamp"], e["item_id"]) for e in view["history"]) == sorted(events)
    for event in view["history"]:
        assert event["age_days"] == pytest.approx((row.timestamp - event["timestamp"]) / DAY)
        assert event["recent"] == (event["timestamp"] >= BOUNDARY)
    assert view["counters"]["user_count"] == len(events)
    assert view["inputs"]["user_count"] == pytest.approx(np.log1p(len(events)))

    *_, last, live = view["states"]
    known = stored.loc[row.item_id]
    assert (last["live"], last["start"]) == (False, known.timestamp)
    assert (live["live"], live["start"], live["users"]) == (True, BOUNDARY, [])
    assert (last["price"], live["price"]) == pytest.approx((known.price, row.price))
    assert live["discount"] == pytest.approx(1 - row.price / known.list_price, abs=1e-6)
    assert live["price_level"] == pytest.approx(np.log(row.price))
    clicked = impressions.query("item_id == @row.item_id and clicked == 1 and user_id != ''")
    in_state = clicked[clicked.timestamp.between(last["start"], BOUNDARY, "left")]
    assert sorted(last["users"]) == sorted(in_state.sort_values("timestamp").user_id[-50:])


def test_features_needs_no_model_and_no_lock_and_knows_unknown_ids(config, tmp_path):
    fresh = config.model_copy(update={"output": tmp_path / "output"})
    view = features(fresh, "it's new", "007", NOON)
    assert not fresh.output.exists()
    assert (view.user_id, view.item_id, view.history) == ("it's new", "007", [])
    assert not (view.known_user or view.known_item or view.logged)
    assert [(state.price, state.users) for state in view.states] == [(None, [])]
    assert (view.columns["badge"], view.columns["brand"]) == ("plain", None)
    with lock(fresh.output):
        assert features(fresh, "u1", "i1", "2020-01-01").history == []


def test_features_leaves_out_excluded_days(copy, clicks):
    user = next(user for user, events in clicks.items() if 10 < len(events) < HISTORY)
    day = clicks[user][0][1] // DAY
    config = shop.configure(copy / "clicktide.yaml", split={"exclude": [to_date(day)]})
    kept = [time for _, time in clicks[user] if time // DAY != day and time < NOON]
    assert [event.timestamp for event in features(config, user, "i1", NOON).history] == kept
