"""`score` gives each row of a file what `rank_live` gives it, in the file's order."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from clicktide.features.reading.pairs import GROUP_ROWS, read_pairs
from clicktide.pipeline.cli import app
from clicktide.pipeline.queries import scoring
from clicktide.pipeline.queries.scoring import score
from clicktide.schemas.errors import ClicktideError, InputError
from tests.serving.calls import rank_live, text
from tests.serving.shop import BOUNDARY, NOON

pytestmark = pytest.mark.xdist_group("serving")


def with_data(config, **changes):
    return config.model_copy(update={"data": config.data.model_copy(update=changes)})


def written(tmp_path, content, name="pairs.csv"):
    (tmp_path / name).write_text(content)
    return tmp_path / name


def test_each_row_gets_the_score_of_its_own_request(trained, impressions, caen, tmp_path):
    rows = impressions.tail(GROUP_ROWS + 1000)
    # One request too large for a call, among many small ones.
    large = rows.tail(700).assign(user_id="u1", timestamp=NOON, device="app", battery=np.nan)
    rows = pd.concat([rows, rows.head(12_000), large]).sample(frac=1, random_state=0)
    rows["promotion"] = np.arange(len(rows)) % 2
    assert len(rows) > GROUP_ROWS
    rows.to_parquet(pairs := tmp_path / "pairs.parquet", row_group_size=5000, index=False)

    output = tmp_path / "scores.parquet"
    arguments = ["score", str(trained / "clicktide.yaml"), str(pairs), str(output), "--json"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert json.loads(result.stdout)["rows"]["used"] == len(rows)
    scored = pd.read_parquet(output)
    key = ["user_id", "item_id", "timestamp"]
    assert scored[key].fillna("").to_numpy().tolist() == rows[key].to_numpy().tolist()
    sample = rows[::20]
    expected = rank_live(
        caen,
        sample.user_id,
        sample[["item_id"]],
        timestamp=sample.timestamp,
        prices=sample[["price"]],
        promotion=sample[["promotion"]],
        device=text(sample.device.fillna("")),
        battery=sample.battery.astype(float),
        badge=text(sample[["badge"]].fillna("plain")),
        distance=sample[["distance"]],
    )
    np.testing.assert_allclose(scored.score[::20], expected[:, 0], atol=1e-5)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["pairs.parquet", "scores.parquet"]


def test_no_row_is_lost_and_values_mean_what_they_do_in_the_logs(config, tmp_path):
    pairs = written(
        tmp_path,
        "User ID;Item ID;timestamp;price\n u1 ;i1;2025-03-09 12:00;3,50\nu1;;;\na;b;c;d;e\n"
        f"u1;i1;{NOON * 1000};€3,5\n;007;;\nu1;i1;never;\n17850.0;i1;;\n",
    )
    with pytest.raises(InputError, match="3 of 7 rows of pairs cannot be used"):
        score(config, pairs, tmp_path / "scores.parquet")
    assert list(tmp_path.iterdir()) == [pairs]

    result = score(with_data(config, max_rejected=0.5), pairs, tmp_path / "scores.parquet")
    rows = pd.read_parquet(result.output)
    assert list(rows) == ["user_id", "item_id", "timestamp", "price", "score", "problem"]
    assert rows.user_id.fillna("").tolist() == ["u1", "u1", "u1", "", "u1", "17850", ""]
    assert rows.problem.dropna().to_dict() == {
        1: "item_id is missing",
        4: "timestamp is not a time",
        6: "line 4: the line has more cells than the header",
    }
    assert rows.score.isna().equals(rows.problem.notna())
    assert rows.score[0] == pytest.approx(rows.score[2])
    assert (rows.item_id[3], rows.timestamp[3]) == ("007", BOUNDARY)
    assert "Scored 4 of 7 rows" in result.render()
    assert "not in the file: badge, battery, device, distance" in result.render()


def test_files_of_several_formats_keep_their_order(config, tmp_path):
    rows = pd.DataFrame({"user_id": "u", "item_id": [f"i{n}" for n in range(300_000)]})
    (folder := tmp_path / "parts").mkdir()
    rows[:2].to_csv(folder / "a.csv", index=False)
    rows[2:140_000].to_parquet(folder / "b.parquet", row_group_size=10_000)
    rows[140_000:290_000].to_csv(folder / "c.csv", index=False)
    rows[290_000:].to_json(folder / "d.jsonl", orient="records", lines=True)
    read = read_pairs(config, config.features, str(folder), tmp_path, like_logs=False, time=0)
    assert pd.read_parquet(read.path).item_id.equals(rows.item_id)


def test_the_logs_own_names_apply_when_asked_for(config, tmp_path):
    columns = {"item_id": "'i' || sku", "user_id": "member", "clicked": "outcome"}
    logs = config.data.impressions.model_copy(update={"columns": columns, "where": "shown"})
    config, pairs = with_data(config, impressions=logs), written(tmp_path, "member,sku\nu1,5\n")
    with pytest.raises(InputError, match=r"(?s)cannot read 'user_id'.*only with --like-logs"):
        score(config, pairs, tmp_path / "scores.parquet")
    rows = pd.read_parquet(score(config, pairs, tmp_path / "scores.parquet", like_logs=True).output)
    assert (rows.user_id[0], rows.item_id[0], rows.score.count()) == ("u1", "i5", 1)


def test_a_header_alone_gives_an_empty_file(config, tmp_path):
    result = score(config, written(tmp_path, "user_id,item_id\n"), tmp_path / "scores.parquet")
    rows = pd.read_parquet(result.output)
    assert (len(rows), "score" in rows) == (0, True)


def test_inputs_are_never_overwritten(config, trained, tmp_path):
    pd.DataFrame({"user_id": ["u1"], "item_id": ["i1"]}).to_parquet(pairs := tmp_path / "a.parquet")
    (link := tmp_path / "link.parquet").symlink_to(pairs)
    for source, output in [
        (pairs, pairs),
        (pairs, link),
        (tmp_path, pairs),
        (pairs, trained / "prices.parquet"),
    ]:
        with pytest.raises(InputError, match="is an input"):
            score(config, source, output)


@pytest.mark.parametrize(
    ("pairs", "output", "message"),
    [
        ("absent.csv", "scores.parquet", "there is no file at"),
        ("pairs.csv", "scores.parquet", "is empty"),
        ("pairs.csv", "scores.csv", "ends in .parquet"),
        ("pairs.csv", "absent/scores.parquet", "cannot write to"),
    ],
)
def test_bad_paths_are_explained(config, tmp_path, pairs, output, message):
    written(tmp_path, "")
    with pytest.raises(InputError, match=message):
        score(config, tmp_path / pairs, tmp_path / output)


def test_a_failed_write_leaves_the_earlier_output(config, tmp_path, monkeypatch):
    def full(path):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(scoring, "flush_to_disk", full)
    pairs = written(tmp_path, "user_id,item_id\nu1,i1\n")
    output = written(tmp_path, "earlier", "scores.parquet")
    with pytest.raises(ClicktideError, match="No space left"):
        score(config, pairs, output)
    assert output.read_text() == "earlier"
    assert sorted(tmp_path.iterdir()) == [pairs, output]
