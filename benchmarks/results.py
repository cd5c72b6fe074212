"""The file of figures. Each new figure replaces the old one of its name and leaves the rest."""

import json
from pathlib import Path
from typing import Any

VERSION = 1
PUBLISHED = Path(__file__).parent / "results.json"


def load(path: Path) -> dict[str, Any]:
    """Each benchmark's `setting`, and its `timings`, `figures` and `targets` by name."""
    if not path.exists():
        return {}
    stored = json.loads(path.read_text())
    if stored["version"] != VERSION:
        raise SystemExit(f"{path} has version {stored['version']}.\nDelete it and measure again.")
    return stored["benchmarks"]


def save(path: Path, benchmark: str, setting: dict, section: str, name: str, entry: dict) -> None:
    benchmarks = load(path)
    # Figures from another machine or scale cannot stand in one table with the new one.
    if benchmarks.get(benchmark, {}).get("setting") != setting:
        benchmarks[benchmark] = {"setting": setting, "timings": {}, "figures": {}, "targets": {}}
    benchmarks[benchmark][section][name] = entry
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps({"version": VERSION, "benchmarks": benchmarks}, indent=1) + "\n")
    partial.replace(path)
