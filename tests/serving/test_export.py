"""An export stands alone on the stock server, and one that would not is never pushed."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from tensorflow.core.framework import types_pb2
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from clicktide.models.serving import session
from clicktide.models.serving.checks import breaking_changes
from clicktide.pipeline.live import require_live, versions
from clicktide.pipeline.runner import rollback
from clicktide.schemas.stored import WARMUP_FILE
from tests.serving.calls import rank_live, ranker_inputs, recommend_live, retriever_inputs
from tests.serving.linked_ops import LINKED
from tests.serving.shop import config_in

pytestmark = pytest.mark.xdist_group("serving")

BARE = """
import json, runpy, sys
sys.modules["clicktide"] = None  # Importing it now fails.
script = runpy.run_path(sys.argv[1])
answers = {}
for name, (signature, inputs) in json.load(sys.stdin).items():
    export = script["Path"](name)
    script["replay"](export)
    with script["SessionModel"](export) as model:
        answers[name] = model.predict(signature, inputs)["scores"][0].tolist()
print(json.dumps(answers))
"""


def graph_of(config, name):
    return Path(require_live(config, name).path, "saved_model.pb")


def test_a_copy_answers_every_signature_in_a_bare_session(copy, tmp_path, caen, dmfp):
    """`replay` also checks that all inputs and outputs have one size in dimension 0."""
    for name in ("caen", "dmfp"):
        shutil.copytree(require_live(config_in(copy), name).path, tmp_path / name)
    shutil.rmtree(copy)
    requests = {
        "caen": ("rank", ranker_inputs(["u1"])),
        "dmfp": ("recommend", retriever_inputs(["u1"])),
    }
    done = subprocess.run(
        [sys.executable, "-I", "-c", BARE, session.__file__],
        input=json.dumps(requests, default=lambda array: array.tolist()),
        cwd=tmp_path,
        env={},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    answers = json.loads(done.stdout)
    assert answers["caen"] == pytest.approx(rank_live(caen, ["u1"])[0], abs=1e-5)
    assert answers["caen"] != pytest.approx(rank_live(caen, ["stranger"])[0], abs=1e-3)
    assert answers["dmfp"] == pytest.approx(recommend_live(dmfp, ["u1"])[1][0], abs=1e-5)


@pytest.mark.parametrize("name", ["caen", "dmfp"])
def test_the_graph_needs_only_what_the_stock_server_has(config, trained, name):
    content = graph_of(config, name).read_bytes()
    [meta_graph] = SavedModel.FromString(content).meta_graphs
    functions = meta_graph.graph_def.library.function
    nodes = [*meta_graph.graph_def.node, *(node for f in functions for node in f.node_def)]
    ops = {node.op for node in nodes}
    assert "ParseExampleV2" in ops
    assert ops - LINKED == set()
    assert not [op for op in LINKED if re.search("cudnn|xla|pyfunc", op, re.IGNORECASE)]
    for part in (*nodes, *functions):
        assert "_XlaMustCompile" not in part.attr or not part.attr["_XlaMustCompile"].b
    assert not [node.name for node in nodes if "GPU" in node.device]
    # It refers to no file of the run that made it.
    assert not meta_graph.asset_file_def
    assert bytes(trained) not in content


@pytest.mark.parametrize("name", ["caen", "dmfp"])
def test_every_input_and_output_is_dense_with_a_free_dimension_0(request, name):
    for signature, found in request.getfixturevalue(name).signatures.items():
        if not signature.startswith("__"):
            for key, info in (*found.inputs.items(), *found.outputs.items()):
                assert info.WhichOneof("encoding") == "name", (signature, key)
                assert [d.size for d in info.tensor_shape.dim][:1] == [-1], (signature, key)


def test_requests_of_7_and_3_candidates_can_share_a_batch(caen):
    items = [f"i{number}" for number in range(10)]
    # The server pads with a tensor's first element.
    outputs = caen.predict("rank", ranker_inputs(["u1", "u2"], [items[:7], items[7:] + ["i7"] * 4]))
    assert {len(values) for values in outputs.values()} == {2}
    assert outputs["scores"][0] == pytest.approx(rank_live(caen, ["u1"], items[:7])[0], abs=1e-5)
    assert outputs["scores"][1, :3] == pytest.approx(
        rank_live(caen, ["u2"], items[7:])[0], abs=1e-5
    )


def edited(content, change):
    model = SavedModel.FromString(content)
    change(model.meta_graphs[0].signature_def)
    return model.SerializeToString()


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda s: s.pop("rank"), ["rank is gone"]),
        (lambda s: s["rank"].inputs["city"], ["rank needs a new input, city"]),
        (lambda s: s["rank"].inputs.pop("device"), ["rank no longer has device"]),
        (lambda s: s["rank"].outputs.pop("scores"), ["rank no longer has scores"]),
        (
            lambda s: setattr(s["rank"].inputs["device"], "dtype", types_pb2.DT_FLOAT),
            ["rank has changed the type or shape of device"],
        ),
        (
            lambda s: s["rank"].inputs["device"].tensor_shape.dim.add(),
            ["rank has changed the type or shape of device"],
        ),
        (lambda s: (s["rank"].outputs["more"], s["another"]), []),
    ],
)
def test_changes_that_would_break_callers_are_named(config, change, expected):
    live = graph_of(config, "caen").read_bytes()
    assert breaking_changes(live, edited(live, change)) == expected


@pytest.fixture
def two_versions(private, tmp_path):
    """A config, its live retriever and the one before. A rollback passes the checks of any push."""
    config = config_in(shutil.copytree(private, tmp_path / "shop", symlinks=True))
    return config, *versions(config, "dmfp")


def test_a_broken_export_is_not_pushed(two_versions):
    config, live, earlier = two_versions
    [data] = Path(earlier.path).glob("variables/*.data-*")
    data.write_bytes(data.read_bytes()[:1000])
    result = rollback(config, model="dmfp", to=earlier.number)
    assert result.exit_code == 3
    assert "does not load and answer in a bare session" in result.summary
    assert require_live(config, "dmfp").number == live.number


def test_a_signature_without_a_warm_up_request_fails_the_check(config, tmp_path):
    export = shutil.copytree(require_live(config, "dmfp").path, tmp_path / "export")
    (export / WARMUP_FILE).write_bytes(b"")
    with pytest.raises(SystemExit, match="no warm-up request for explain, recommend"):
        session.replay(export)


def test_a_breaking_signature_change_is_pushed_only_when_asked_for(two_versions):
    config, live, earlier = two_versions
    graph = Path(earlier.path, "saved_model.pb")
    graph.write_bytes(
        edited(graph.read_bytes(), lambda s: s["recommend"].outputs.pop("snapshot_time"))
    )
    result = rollback(config, model="dmfp", to=earlier.number)
    assert result.exit_code == 3
    assert "recommend no longer has snapshot_time" in result.summary
    assert require_live(config, "dmfp").number == live.number

    result = rollback(config, model="dmfp", to=earlier.number, allow_signature_change=True)
    assert result.exit_code == 0, result.summary
    assert require_live(config, "dmfp").number > live.number
