"""Results recorded from Apache Hadoop; tests/hadoop/README.md describes them."""

import json
from pathlib import Path

HADOOP = Path(__file__).parents[1] / "hadoop"


def recorded(name):
    with (HADOOP / f"{name}.jsonl").open(encoding="utf-8") as cases:
        return [json.loads(case) for case in cases]


def as_bytes(key):
    """Recordings write bytes as strings of code points 0 to 255."""
    return key.encode("latin-1") if isinstance(key, str) else key


def valid_texts(keys):
    """Hadoop's Text can hold any bytes. These are the keys that a str can stand for."""
    return [key.decode() for key in keys if key.decode(errors="replace").encode() == key]
