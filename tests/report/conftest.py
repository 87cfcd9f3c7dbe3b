import pytest

from tests.evaluation.synthetic import ranker_columns, retriever_columns
from tests.report.runs import MARKUP, model_result


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    ranker = ranker_columns(0, 20_000, noise=0.3)
    ranker["category"] = [MARKUP if c == "category 3" else c for c in ranker["category"]]
    columns = {"caen": ranker, "dmfp": retriever_columns(0, skill=4.2)}
    folder = tmp_path_factory.mktemp("evaluations")
    return {name: model_result(name, columns[name], folder) for name in columns}
