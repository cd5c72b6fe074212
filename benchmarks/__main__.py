"""Measure mr_dask against its targets and its peers, and write the figures into the docs."""

import argparse
import shutil
import sys
import time
from pathlib import Path

from benchmarks import data, page, race, results
from benchmarks.harness import Bench
from benchmarks.suite import BENCHMARKS, describe


def _positive(kind: type):
    def positive(text: str):
        if not kind(text) > 0:
            raise ValueError(text)
        return kind(text)

    return positive


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="\n".join(f"{name:12} {describe(name)}" for name in BENCHMARKS),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add, count = parser.add_argument, _positive(int)
    add("names", nargs="*", metavar="NAME", help="default: all of those below")
    add("--repeats", type=count, default=Bench.repeats, help="runs of each (default: %(default)s)")
    add("--slow-repeats", type=count, default=Bench.slow_repeats, help="the same, for long runs")
    add("--workers", type=count, default=Bench.workers, help="cores for every engine")
    add("--scale", type=_positive(float), default=1, help="multiplies every input")
    add("--engines", type=lambda text: text.split(","), help=f"some of {','.join(race.ENGINES)}")
    add("--peers-python", default=sys.executable, help="a Python that has the peers' packages")
    add("--into", type=Path, help="a folder for the results and the pages, in place of the docs")
    add("--page-only", action="store_true", help="write the pages from the stored results")
    arguments = parser.parse_args()
    unknown = (set(arguments.names) - set(BENCHMARKS)) | (
        set(arguments.engines or ()) - set(race.ENGINES)
    )
    if unknown:
        parser.error(f"there is no {', '.join(sorted(unknown))}. --help lists the names.")
    if arguments.scale != 1 and not arguments.into:  # The targets are for the full size.
        arguments.into = data.FOLDER / f"scale-{arguments.scale:g}"
    return arguments


def main() -> None:
    arguments = _parse_arguments()
    stored, written = results.PUBLISHED, page.PUBLISHED
    if folder := arguments.into:
        folder.mkdir(parents=True, exist_ok=True)
        stored, written = folder / stored.name, [Path(shutil.copy(p, folder)) for p in written]
    settings = "scale workers repeats slow_repeats engines peers_python"
    options = {name: getattr(arguments, name) for name in settings.split()}
    missed, failed = [], []
    page.write(written, results.load(stored))
    for name in () if arguments.page_only else arguments.names or BENCHMARKS:
        print(f"{name}: {describe(name)}", flush=True)
        bench, began = Bench(name, stored, **options), time.monotonic()
        with bench.going_on_after_failure(name):
            BENCHMARKS[name](bench)
        print(f"  ({time.monotonic() - began:.0f} s in all)", flush=True)
        missed += bench.missed
        failed += bench.failed
        page.write(written, results.load(stored))
    print(*(f"Wrote {path}." for path in written), *(f"Missed: {c}" for c in missed), sep="\n")
    if failed:
        sys.exit(f"Failed: {', '.join(dict.fromkeys(failed))}")


if __name__ == "__main__":
    main()
