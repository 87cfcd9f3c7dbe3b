import subprocess
import sys

import pytest

from clicktide.features.checkup import Checkup, check_logs
from clicktide.features.proposal import propose_config
from clicktide.schemas.config import load_config
from clicktide.schemas.errors import InputError


@pytest.fixture
def proposed(shop):
    for day in (1, 2):
        rows = "".join(
            f"u{n},{n % 2},2024-03-0{day} 10:00,{'no' if n else 'yes'}\n" for n in range(4)
        )
        shop.write(f"my logs/shown_2024-03-0{day}.csv", "Customer ID,SKU,Event Time,Click\n" + rows)
    shop.write("my logs/log/day=2024-03-01/part-0.csv", "sku;changed_at;price\n0;1709251200;9,5\n")
    shop.write("my logs/log/day=2024-03-02/part-0.csv", "sku;changed_at;price\n0;1709337600;8\n")
    catalog = {"id": [0, 1], "Seller Rating": [4.5, 3], "price": [1, 2], "a: b\n#": ["x", "y"]}
    shop.write("my logs/products.parquet", catalog)
    shop.write("my logs/notes.txt", "nothing here")
    path = shop.folder / "configs" / "shop.yaml"
    shop.write("configs/shop.yaml", propose_config(shop.folder / "my logs", path))
    return path


def test_check_understands_the_proposed_config(proposed):
    config = load_config(proposed)
    checkup = check_logs(config)
    used = {table: rows.used for table, rows in checkup.rows.items()}
    assert used == {"impressions": 8, "prices": 2, "items": 2}
    assert (checkup.click_rate, checkup.price_changes_per_item) == (0.25, 1)
    assert checkup.estimate.rows == 8
    for fact in ("2024-03-01 to 2024-03-02", "item_id = SKU", "25.00%", "50.0% of the item_id"):
        assert fact in checkup.render()
    assert Checkup.model_validate_json(checkup.model_dump_json()) == checkup
    assert not config.output.exists()


def test_other_columns_are_proposed_but_not_used(proposed):
    text = proposed.read_text()
    assert "leak" in text and "../my logs/shown_*.csv" in text and "Left out: notes.txt" in text
    assert load_config(proposed).features.columns == {}
    for commented in ("features:", "  columns:", "    ", "item_price", "a_b"):
        text = text.replace(f"# {commented}", commented)
    proposed.write_text(text)
    config = load_config(proposed)
    assert config.features.own("item", type="numeric") == ["item_price", "seller_rating"]
    assert check_logs(config).columns["items"]["item_price"] == "price"


def test_slates_are_proposed(shop):
    shop.write("logs/a.csv", "user,items,clicks,ts\nu,a|b,0|1,1700000000\n")
    shop.write("c.yaml", propose_config(shop.folder / "logs", shop.folder / "c.yaml"))
    checkup = check_logs(load_config(shop.folder / "c.yaml"))
    assert checkup.click_rate == 0.5
    assert "No day is left to train on" in checkup.render()


def test_a_folder_without_events_is_refused(shop):
    shop.write("logs/items.csv", "sku,category\n1,a\n")
    with pytest.raises(InputError, match="no table of events"):
        propose_config(shop.folder / "logs", shop.folder / "c.yaml")


def test_check_loads_neither_tensorflow_nor_beam(proposed):
    script = f"""
import sys
from clicktide.features import checkup, importers, proposal
from clicktide.schemas.config import load_config
checkup.check_logs(load_config({str(proposed)!r}))
assert not {{"tensorflow", "apache_beam"}} & set(sys.modules)"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
