"""The rules of docs/features.md by brute force: every value is a scan of the raw rows."""

import datetime
import functools
import hashlib
import math
import statistics
import zoneinfo

import numpy as np

DAY = 86400
EPOCH = datetime.date(1970, 1, 1)
NO_PRICE = {"timestamp": 0, "price": 0.0}


def event_order(row):
    text = f"{row['user_id'] or ''}|{row['item_id']}|{row['timestamp']}"
    tie = int.from_bytes(hashlib.md5(text.encode()).digest()[:8], "little")
    return row["timestamp"], row.get("sequence") or 0, tie


def between(rows, start, stop, **equal):
    rows = [row for row in rows if start <= row["timestamp"] < stop]
    return [row for row in rows if all(row[name] == value for name, value in equal.items())]


def given(value, default):
    return default if value is None else value


class Reference:
    def __init__(self, logs, config, skipped_days=(), skipped_price_days=()):
        self.logs, self.features = logs, config.features
        self.zone = zoneinfo.ZoneInfo(config.timezone)

        def kept(table, skipped):
            return [r for r in logs.get(table, []) if self.day(r["timestamp"]) not in skipped]

        self.impressions = kept("impressions", skipped_days)
        logged = kept("interactions", skipped_days)
        clicks = [row for row in self.impressions if row["clicked"]]
        self.interactions = sorted(logged if "interactions" in logs else clicks, key=event_order)
        prices = kept("prices", skipped_price_days)
        if "prices" not in logs:
            seen = {}
            for row in self.impressions + logged:
                if row.get("price"):
                    end = self.start(self.day(row["timestamp"]) + 1) - 1
                    seen.setdefault((row["item_id"], end), []).append(row["price"])
            prices = [
                {"item_id": item, "timestamp": end, "price": statistics.median_low(values)}
                for (item, end), values in seen.items()
            ]
        self.prices = sorted(prices, key=lambda row: row["timestamp"])
        for name in ("market", "user", "item"):
            setattr(self, name, functools.cache(getattr(self, name)))

    def day(self, time):
        return (datetime.datetime.fromtimestamp(time, self.zone).date() - EPOCH).days

    def start(self, day):
        date = EPOCH + datetime.timedelta(day)
        return int(datetime.datetime.combine(date, datetime.time(), self.zone).timestamp())

    def back(self, time, days):
        return self.start(self.day(time) - days) + time - self.start(self.day(time))

    def boundary(self, time):
        time, every = time - self.features.snapshot_lag, self.features.snapshot_every
        start = self.start(self.day(time))
        return max(b for b in range(start, start + DAY, every) if b <= time) if every else time

    def profile(self, kind, owner, time):
        rows = [r for r in self.logs.get(f"{kind}s", []) if r[f"{kind}_id"] == owner]
        rows = [r for r in rows if r["valid_from"] <= time]
        return max(rows, key=lambda row: row["valid_from"], default={})

    def category(self, item, time):
        return self.profile("item", item, time).get("category") or ""

    def own(self, row, *scopes):
        values = {}
        for name, column in self.features.columns.items():
            if column.scope in scopes:
                missing = given(column.fill, math.nan if column.type == "numeric" else "")
                values[f"column/{name}"] = [given(row.get(name), missing)]
        return values

    def events(self, prefix, user, start, stop, boundary):
        rows = between(self.interactions, start, stop, user_id=user)[-self.features.history :]
        return {
            f"{prefix}_item_ids": [row["item_id"] for row in rows],
            f"{prefix}_timestamps": [row["timestamp"] for row in rows],
            f"{prefix}_categories": [self.category(row["item_id"], boundary) for row in rows],
        }

    def user(self, user, boundary):
        history = self.events("history", user, 0, boundary, boundary)
        return history | self.own(self.profile("user", user, boundary), "user")

    def price_before(self, item, time):
        return [NO_PRICE, *between(self.prices, 0, time, item_id=item)][-1]

    def market(self, item, time):
        midnight = self.start(self.day(time))
        peers = {row["item_id"] for row in between(self.prices, 0, midnight)}
        peers = [p for p in peers if self.category(p, midnight) == self.category(item, midnight)]
        prices = [self.price_before(peer, midnight)["price"] for peer in peers]
        return np.quantile(prices or [0.0], np.linspace(0, 1, 9)).tolist()

    def attributes(self, row):
        return [row.get(name, 0.0) for name in self.features.other_attributes]

    def states(self, item, boundary):
        features, opened = self.features, [NO_PRICE]
        for row in between(self.prices, 0, boundary, item_id=item):
            move, base = abs(row["price"] - opened[-1]["price"]), opened[-1]["price"]
            moved = move > 0 and move >= (features.price_threshold - 1e-6) * base
            if moved or self.attributes(row) != self.attributes(opened[-1]):
                opened.append(row)
        ends = [row["timestamp"] for row in opened[1:]] + [boundary]
        window = self.back(boundary, features.state_window // DAY)
        states = []
        for number, (row, end) in enumerate(zip(opened, ends, strict=True)):
            since = max(row["timestamp"], window)
            events = between(self.interactions, since, end, item_id=item)
            if end <= window or not (row["price"] or events or end == boundary):
                continue
            users = [e["user_id"] for e in events if e["user_id"]][-features.state_users :]
            nearby = range(max(number - 16, 0), number + 1)
            high = max(opened[n]["price"] for n in nearby if row["timestamp"] - ends[n] <= 90 * DAY)
            states.append(
                {
                    "starts": [row["timestamp"] or window],
                    "prices": [row["price"]],
                    "reference_prices": [self.price_before(item, end).get("list_price") or high],
                    "interactions": [len(events)],
                    "user_counts": [len(users)],
                    "markets": self.market(item, since),
                    "attributes": self.attributes(row),
                    "user_ids": users,
                }
            )
        states = states[-features.states :]
        return {f"state_{name}": [v for s in states for v in s[name]] for name in states[0]}

    def counters(self, item, boundary):
        def last(rows, days, **equal):
            return between(rows, self.back(boundary, days), boundary, **equal)

        own = {d: len(last(self.interactions, d, item_id=item)) for d in (1, 3, 7, 14, 30)}
        values = [float(count) for count in own.values()]
        for days in (1, 3, 7, 14):
            share = (len(last(self.interactions, days)) + 1) / (
                len(last(self.interactions, 30)) + 1
            )
            values.append(math.log((own[days] / share + 3) / (own[30] + 3)))
        for days in (1, 7, 30):
            shop = [row["clicked"] for row in last(self.impressions, days)]
            shown = [row["clicked"] for row in last(self.impressions, days, item_id=item)]
            prior = (sum(shop) + 1) / (len(shop) + 10)
            rate = (sum(shown) + 20 * prior) / (len(shown) + 20)
            values += [float(len(shown)), rate, math.log(rate / prior)]
        ages = [boundary - row["timestamp"] for row in last(self.interactions, 30, item_id=item)]
        return [*values, min(ages, default=30 * DAY) / DAY]

    def item(self, item, boundary, model="caen"):
        profile = self.profile("item", item, boundary)
        context = self.own(profile, "item") | {
            "category": [self.category(item, boundary)],
            "available": [int(profile.get("available", True))],
            "item_counters": self.counters(item, boundary),
        }
        if model == "caen":
            context |= {"market": self.market(item, boundary)} | self.states(item, boundary)
            if self.features.item_users:
                window = self.back(boundary, self.features.state_window // DAY)
                rows = between(self.interactions, window, boundary, item_id=item)
                rows = [row for row in rows if row["user_id"]][-self.features.item_users :]
                context["item_user_ids"] = [row["user_id"] for row in rows]
                context["item_user_timestamps"] = [row["timestamp"] for row in rows]
        return context

    def trending(self, day):
        windows = [
            [r["item_id"] for r in between(self.interactions, self.start(day - n), self.start(day))]
            for n in (1, 3, 7, 30)
        ]
        top = sorted(set(windows[2]), key=lambda i: (-sum(w.count(i) for w in windows[:3]), i))
        shares = [window.count(item) / max(len(window), 1) for item in top for window in windows]
        return {"trending_item_ids": top, "trending_shares": shares}

    def example(self, row, model):
        user, item, time = row["user_id"] or "", row["item_id"], row["timestamp"]
        boundary = self.boundary(time)
        values = {"user_id": user, "item_id": item, "timestamp": time, "snapshot_time": boundary}
        lists = self.user(user, boundary) | self.item(item, boundary, model)
        lists |= self.events("recent", user, boundary, time, boundary)
        if model == "caen":
            listed = self.price_before(item, time + 1)
            if "prices" not in self.logs or listed is NO_PRICE:
                listed = dict.fromkeys(self.features.core_attributes, -1.0)
            values |= {f"attribute/{name}": listed[name] for name in self.features.other_attributes}
            values |= {
                "price": row.get("price") or listed["price"],
                "clicked": row["clicked"],
                "weight": row.get("weight", 1.0),
                "position": given(row.get("position"), -1),
            }
            if "impressions" in self.logs:
                values |= {"request_id": row.get("request_id", ""), "baseline_score": math.nan}
            lists |= self.own(row, "request", "candidate")
        else:
            lists |= self.trending(self.day(boundary))
        return lists | {name: [value] for name, value in values.items()}

    def drawable(self, time):
        """The items that can be a sampled negative at this time."""
        day = self.day(time)
        earlier = between(self.interactions, self.start(day - 30), self.start(day))
        return {row["item_id"] for row in earlier}
