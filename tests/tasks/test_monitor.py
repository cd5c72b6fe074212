import time

import pyarrow
import pytest

from mr_dask import Job
from mr_dask.formats import CsvInputFormat, TableInputFormat, TextInputFormat


@pytest.mark.parametrize("kind", [TextInputFormat, CsvInputFormat, TableInputFormat])
def test_progress_is_that_of_the_mapper_and_not_of_the_reading(threads, tmp_path, kind):
    numbers = list(map(str, range(1000, 2000)))
    (tmp_path / "in").write_text("\n".join(["n", *numbers]))
    is_table = kind is TableInputFormat
    source = kind(pyarrow.table({"n": numbers}), 1) if is_table else kind(tmp_path / "in")
    gate = tmp_path / "gate"

    def stop_a_quarter_in(_, record):
        while "1250" in str(record) and not gate.exists():
            time.sleep(0.01)

    def share():
        return next((each.bytes_done / each.bytes_total for each in running.progress.stages), 0)

    running = Job(source, stop_a_quarter_in, num_reducers=0, divide=False).submit(threads)
    try:
        deadline = time.monotonic() + 30
        while share() < 0.24 and time.monotonic() < deadline:
            time.sleep(0.01)
        assert share() == pytest.approx(0.25, abs=0.01)
    finally:
        gate.touch()
        running.wait_for_completion()
