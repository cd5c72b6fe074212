"""The everyday jobs' inputs: seeded, and made once."""

import json
import random
from collections.abc import Iterator
from pathlib import Path

import pyarrow
import pyarrow.parquet

from benchmarks import data


def _orders(count: int, users: int) -> Iterator[dict]:
    draw = random.Random(0).randrange
    for number in range(count):
        yield {
            "id": number,
            "user": f"u{draw(users)}",
            "country": f"country-{draw(40)}",
            "product": f"product-{draw(250)}",
            "cents": draw(100_000),
        }


def tables(scale: float) -> Path:
    """3 million orders, and the 200,000 users of all but a few of them."""
    users = round(200_000 * scale)

    def write(folder: Path) -> None:
        folder.mkdir()
        with (folder / "users.csv").open("w") as file:
            file.write("user,name\n")
            file.writelines(f"u{number},Customer {number}\n" for number in range(users))
        with (folder / "orders.csv").open("w") as file:
            file.write("id,user,country,product,cents\n")
            rows = _orders(15 * users, users + users // 100)
            file.writelines(",".join(map(str, row.values())) + "\n" for row in rows)

    return data.kept(f"tables-{scale:g}", write)


def parquet(scale: float) -> Path:
    def write(path: Path) -> None:
        rows = list(_orders(round(2_000_000 * scale), round(200_000 * scale)))
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)

    return data.kept(f"orders-{scale:g}.parquet", write)


def events(scale: float) -> Path:
    def lines() -> Iterator[bytes]:
        draw = random.Random(0).randrange
        for _ in range(round(2_000_000 * scale)):
            user, page = f"u{draw(round(100_000 * scale))}", f"/page/{draw(5000)}"
            event = {"user": user, "time": draw(86_400), "page": page, "status": 200}
            yield f"{json.dumps(event)}\n".encode()

    return data.kept_pieces(f"events-{scale:g}.jsonl", lines)


def links(scale: float) -> Path:
    """2 million links among 200,000 pages, each of which has at least one."""

    def lines() -> Iterator[bytes]:
        draw, pages = random.Random(0).randrange, round(200_000 * scale)
        for number in range(10 * pages):
            yield f"page{number if number < pages else draw(pages)} page{draw(pages)}\n".encode()

    return data.kept_pieces(f"links-{scale:g}.txt", lines)


def uneven(scale: float) -> Path:
    """19 MB of lines, of which those in the seventh tenth are marked as hard."""

    def lines() -> Iterator[bytes]:
        count = round(200_000 * scale)
        for number in range(count):
            kind = "hard" if 10 * number // count == 6 else "easy"
            yield f"{kind} {number} ".ljust(94, "x").encode() + b"\n"

    return data.kept_pieces(f"uneven-{scale:g}.txt", lines)
