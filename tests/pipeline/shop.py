"""A tiny synthetic shop that the tests run night by night, and ways to look at its output."""

import gzip
import hashlib
import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import yaml
from typer.testing import CliRunner

from clicktide.features.simulator import Shop, simulate
from clicktide.pipeline import api
from clicktide.pipeline.cli import app
from clicktide.pipeline.live import live_version
from clicktide.schemas.config import load_config

SHOP = Shop(
    users=150,
    items=60,
    categories=4,
    days=9,
    impressions_per_day=3000,
    promotion_every=0,
    base_logit=-2.4,
    quality_effect=1.0,
)
FIRST_NIGHT = 5
"""Night N evaluates on day N, and trains on the days before it."""
SMALL = {
    "features": {"history": 10, "states": 2, "state_users": 4},
    "caen": {
        "item_encoder": "none",
        "width": 8,
        "profile_width": 4,
        "history": 4,
        "mlp": [16],
        "training": {"max_epochs": 1, "learning_rate": 0.01},
    },
    "dmfp": {
        "width": 8,
        "hops": 1,
        "filters": 1,
        "training": {"max_epochs": 2, "negatives": 32, "learning_rate": 0.01},
    },
}
MAIN = "from clicktide.pipeline.cli import main; main()"
NO_TENSORFLOW = "import sys; sys.modules['tensorflow'] = sys.modules['tfx'] = None"
"""After this, importing either of them fails."""


def until(night):
    return str(SHOP.date(night + 1))


@dataclass(frozen=True)
class Site:
    """A folder with the logs, the config and the output."""

    folder: Path

    @classmethod
    def create(cls, folder, **settings):
        simulate(SHOP, folder)
        return cls(folder).configure(**SMALL).configure(**settings)

    @property
    def config(self):
        return self.folder / "clicktide.yaml"

    @property
    def output(self):
        return self.folder / "output"

    def copy(self, folder):
        return Site(shutil.copytree(self.folder, folder / "shop", symlinks=True))

    def configure(self, **settings):
        merged = _merge(yaml.safe_load(self.config.read_text()), settings)
        self.config.write_text(yaml.safe_dump(merged))
        return self

    def impressions(self, day):
        return self.folder / "impressions" / f"{SHOP.date(day)}.parquet"

    def run(self, night, **options):
        return api.run(self.config, until=until(night), **options)

    def command(self, name, *arguments, before=""):
        """`before` is Python that the process runs first."""
        return [sys.executable, "-c", f"{before}\n{MAIN}", name, str(self.config), *arguments]

    def call(self, name, *arguments, before=""):
        command = self.command(name, *arguments, before=before)
        return subprocess.run(command, capture_output=True, text=True)

    def live(self, model="caen"):
        return live_version(load_config(self.config), model)

    def scores(self, user="u1"):
        """What the live ranker answers, for a fixed request."""
        from clicktide.pipeline.queries.local import open_client

        with open_client(self.config) as client:
            items = [f"i{number}" for number in range(1, 21)]
            return dict(client.rank(user, items, timestamp=SHOP.midnight(SHOP.days)))

    def arrays(self, part, model="caen"):
        from clicktide.models.serving.export import read_arrays

        return read_arrays(Path(self.live(model).path), part)

    def served(self):
        """A digest of each file of the serving folder."""
        serving = self.output / "serving"
        return {
            str(path.relative_to(serving)): hashlib.sha256(path.read_bytes()).hexdigest()
            for path in serving.rglob("*")
            if path.is_file()
        }

    def files_holding(self, text):
        found = []
        for path in filter(Path.is_file, self.output.rglob("*")):
            content = path.read_bytes()
            if path.suffix == ".gz":
                content = gzip.decompress(content)
            elif path.suffix == ".parquet":
                content = pd.read_parquet(path).to_csv().encode()
            if text.encode() in content:
                found.append(path)
        return found


def edit(path, change):
    change(pd.read_parquet(path)).to_parquet(path, index=False)


def examples(result, model="caen"):
    """The run's examples by split and file. They are parsed, as an encoding's order can vary."""
    import tensorflow as tf

    folder = Path(result.models[model].examples)
    return {
        str(path.relative_to(folder)): [
            tf.train.Example.FromString(record).SerializeToString(deterministic=True)
            for record in tf.data.TFRecordDataset(str(path), "GZIP").as_numpy_iterator()
        ]
        for path in folder.glob("Split-*/*")
    }


def invoke(site, name, *arguments):
    """A command with --json in this process: its exit code and all of its standard output."""
    done = CliRunner().invoke(app, [name, str(site.config), "--json", *arguments])
    return done.exit_code, json.loads(done.stdout)


def _merge(base, changes):
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merge(base.get(key), value) for key, value in changes.items()}
