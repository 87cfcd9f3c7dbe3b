import json

import pytest

from clicktide.schemas.errors import InputError

SALES = """\
Invoice No,Shop,SKU,When,Quantity,Total,Cost
100,01,007,2024-03-01,2,9,10
101,01,7,2024-03-01,10,25,9
C102,02,8,2024-03-02,-1,4,4
"""


def sales(shop, where=None, **columns):
    columns = {"item_id": "sku", "timestamp": "When", **columns}
    source = {"path": shop.write("sales.csv", SALES), "columns": columns, "where": where}
    return shop.read({"interactions": source})


def test_expressions_and_filter(shop):
    logs = sales(shop, "quantity > 0", item_id="concat(shop, '-', sku)", price="Total / Quantity")
    assert shop.rows("interactions", "item_id", "price") == [("01-007", 4.5), ("01-7", 2.5)]
    assert logs.rows["interactions"].read == 2
    assert "interactions: `where` left out 1 rows." in logs.notes


@pytest.mark.parametrize(
    ("where", "items"),
    [
        ("Total > Cost", ["7"]),  # As text, "9" > "10".
        ("\"Invoice No\" NOT LIKE 'C%'", ["007", "7"]),
        ("sku = '7'", ["7"]),
        ("Quantity LIKE '-%'", ["8"]),
        ("\"When\"::DATE > DATE '2024-03-01'", ["8"]),
    ],
)
def test_text_columns_get_the_type_that_a_filter_means(shop, where, items):
    sales(shop, where)
    assert shop.rows("interactions", "item_id") == items


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"price": "Prize"}, r"sales\.csv: cannot read 'Prize' from .*'Total'.*columns\.price"),
        ({"price": "Total /"}, "neither a column nor an expression"),
        ({"price": "1; DROP VIEW raw"}, "neither a column nor an expression"),
        ({"price": "(SELECT 1)"}, "neither a column nor an expression"),
        ({"sku": "item_id"}, "Our name goes on the left"),
        ({"item_id": None}, r"columns\.item_id"),
    ],
)
def test_wrong_mappings(shop, columns, message):
    with pytest.raises(InputError, match=message):
        sales(shop, **columns)


def test_text_in_a_sum_is_noted(shop):
    logs = sales(shop, '"Invoice No" + 1 > 0')
    assert shop.rows("interactions", "item_id") == ["007", "7"]
    assert "1 values of 'Invoice No'" in logs.notes[0]


def test_a_log_without_users_is_anonymous_and_says_so(shop):
    logs = sales(shop)
    assert shop.rows("interactions", "user_id") == [None] * 3
    assert any("anonymous" in note for note in logs.notes)


def test_nested_json(shop):
    line = json.dumps({"user": {"id": "007"}, "item_id": 1, "timestamp": 1700000000})
    shop.read(
        {"interactions": {"path": shop.write("a.jsonl", line), "columns": {"user_id": "user.id"}}}
    )
    assert shop.rows("interactions", "user_id") == ["007"]


SLATE = [("007", 1, 0, 5.0), ("7", 2, 1, 6.0)]


def test_slates_in_text(shop):
    text = (
        "timestamp,action,reference,shown,prices\n"
        "1700000000,click,7,007|7,5|6\n"
        "1700000001,search,Paris,,\n"
        "1700000002,click,7,\"['007', '7']\",\"[5, 6]\"\n"
        "1700000003,click,7,1|2|3,5|6\n"
        f"1700000004,click,7,{'1|' * 1000}1,{'1|' * 1000}1\n"
    )
    source = {
        "path": shop.write("a.csv", text),
        "where": "action = 'click'",
        "lists": ["shown", "prices"],
        "columns": {"item_id": "shown", "price": "prices", "clicked": "shown = reference"},
    }
    logs = shop.read({"impressions": source, "max_rejected": 1})
    assert shop.rows("impressions", "item_id", "position", "clicked", "price") == sorted(SLATE * 2)
    assert len(set(shop.rows("impressions", "request_id"))) == 2
    assert set(logs.rows["impressions"].reasons) == {
        "the lists differ in length",
        "the slate has over 1,000 items",
    }


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl"])
def test_true_lists_need_no_key(shop, name):
    row = {"timestamp": 1700000000, "item_id": ["007", "7"], "clicked": [0, 1], "price": [5, 6]}
    content = json.dumps(row) if name == "a.jsonl" else {key: [row[key]] for key in row}
    shop.read({"impressions": shop.write(name, content)})
    assert shop.rows("impressions", "item_id", "position", "clicked", "price") == SLATE


def test_own_columns_and_slices(shop):
    text = (
        "item_id,timestamp,clicked,hour,device,score,Market\n"
        "a,1700000000,1,,,1,FR\nb,1700000000,0,3,ios,2,\nc,1700000000,0,3,ios,,FR\n"
    )
    columns = {
        "hour": {"scope": "request", "type": "numeric"},
        "device": {"scope": "request", "type": "categorical", "missing": "fill", "fill": "it's"},
        "score": {"scope": "candidate", "type": "numeric", "missing": "reject"},
    }
    logs = shop.read(
        {"impressions": shop.write("a.csv", text), "max_rejected": 0.5},
        features={"columns": columns},
        evaluation={"slices": ["device", "market"]},
    )
    assert [row[-4:] for row in shop.rows("impressions")] == [
        ("it's", None, 1, "FR"),
        ("ios", 3, 2, None),
    ]
    assert logs.rows["impressions"].reasons == {"score is missing": 1}


def test_a_feature_needs_its_table(shop):
    with pytest.raises(InputError, match=r"'age' is read from data\.users"):
        shop.read({}, features={"columns": {"age": {"scope": "user", "type": "numeric"}}})
