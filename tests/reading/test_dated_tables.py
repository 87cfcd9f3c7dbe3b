import math
import random


def prices(shop, header, *lines, **settings):
    shop.read({"prices": shop.write("p.csv", "\n".join([header, *lines]))}, **settings)
    return shop.rows("prices", "timestamp", "price")


def test_a_price_counts_from_when_it_was_recorded(shop):
    header = "item_id,timestamp,recorded_at,price"
    assert prices(shop, header, "a,50,50,10", "a,100,300,8") == [(50, 10), (300, 8)]


def test_a_late_row_does_not_override_a_newer_one(shop):
    header = "item_id,valid_from,recorded_at,price"
    assert prices(shop, header, "a,100,300,8", "a,200,200,9") == [(200, 9)]


def test_ties_follow_sub_second_time_then_sequence_then_value(shop):
    lines = ["a,9.25,5,3", "a,9.5,0,1", "a,20,1,3", "a,20,2,2", "a,30,0,7", "a,30,0,4"]
    assert prices(shop, "item_id,timestamp,sequence,price", *lines) == [(10, 1), (20, 2), (30, 7)]


def test_attributes_carry_forward(shop):
    lines = ["a,1,5,", "a,2,5,yes", "a,3,4,", "a,4,4,no", "b,5,4,"]
    header = "item_id,timestamp,price,promotion"
    prices(shop, header, *lines, features={"core_attributes": ["price", "promotion"]})
    assert shop.rows("prices", "timestamp", "promotion") == [(1, 0), (2, 1), (3, 1), (4, 0), (5, 0)]


def test_items(shop):
    text = "item_id,valid_from,category,available\na,,x,\na,100.5,y,no\nb,0001-01-01,z,1\n"
    shop.read({"items": shop.write("i.csv", text)})
    assert shop.rows("items") == [("a", 0, "x", True), ("a", 101, "y", False), ("b", 0, "z", True)]


def test_random_prices_equal_a_reference_in_any_order_and_split(shop):
    draw = random.Random(0)
    rows = [
        (draw.choice("abc"), draw.randrange(1, 60) / 2, draw.randrange(1, 60) / 2, price)
        for price in range(1, 150)
    ]
    for number in range(3):
        draw.shuffle(rows)
        for part in range(number + 1):
            lines = (",".join(map(str, row)) for row in rows[part :: number + 1])
            text = "\n".join(["item_id,timestamp,recorded_at,price", *lines])
            shop.write(f"p{number}/{part}.csv", text)
        shop.read({"prices": f"p{number}"})
        clean = shop.rows("prices", "item_id", "timestamp", "price")
        assert len({row[:2] for row in clean}) == len(clean)
        for item in "abc":
            for now in range(32):
                known = [r[1:] for r in rows if r[0] == item and math.ceil(max(r[1:3])) <= now]
                read = [price for key, time, price in clean if key == item and time <= now]
                assert read[-1:] == ([max(known)[2]] if known else [])
