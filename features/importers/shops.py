"""The two shops' sales, which the ordinary reader takes once it is told the columns."""

from pathlib import Path
from typing import Any

from clicktide.features.reading import read_logs
from clicktide.features.reading.engine import Engine, read_parquet
from clicktide.schemas.config import Config


def tafeng(engine: Engine, source: Path) -> dict[str, str]:
    path = str(source)
    sales = {
        "user_id": "CUSTOMER_ID",
        "item_id": "PRODUCT_ID",
        "timestamp": "TRANSACTION_DT",
        "price": "round(SALES_PRICE / AMOUNT, 2)",
    }
    items = {"item_id": "PRODUCT_ID", "category": "PRODUCT_SUBCLASS"}
    folder = _read(
        engine,
        interactions={"path": path, "columns": sales, "time_format": "%m/%d/%Y"},
        items={"path": path, "columns": items},
    )
    return {
        "interactions": _sales(folder),
        "items": f"SELECT item_id, category FROM {read_parquet(folder / 'items.parquet')}",
    }


def online_retail(engine: Engine, source: Path) -> dict[str, str]:
    """Returns and lines without a price are left out. Lines without a customer are anonymous."""
    sales = {
        "path": str(source),
        "where": "Quantity > 0 AND UnitPrice > 0",
        "columns": {
            "user_id": "CustomerID",
            "item_id": "StockCode",
            "timestamp": "InvoiceDate",
            "price": "UnitPrice",
        },
        # CSV copies come in several encodings, which differ only in the unused descriptions.
        "encoding": "latin-1",
    }
    return {"interactions": _sales(_read(engine, interactions=sales))}


def _read(engine: Engine, **data: dict[str, Any]) -> Path:
    folder = engine.new_folder()
    config = Config.model_validate({"data": data, "output": folder, "timezone": engine.timezone})
    return read_logs(config, folder).folder


def _sales(folder: Path) -> str:
    return f"""
        SELECT user_id, item_id, to_timestamp(timestamp) AS timestamp, price
        FROM {read_parquet(folder / "interactions.parquet")}"""
