"""Results recorded from Apache Hadoop; tests/hadoop/README.md describes them."""

import json
from pathlib import Path

HADOOP = Path(__file__).parents[1] / "hadoop"


def recorded(name):
    with (HADOOP / f"{name}.jsonl").open(encoding="utf-8") as cases:
        return [json.loads(case) for case in cases]
