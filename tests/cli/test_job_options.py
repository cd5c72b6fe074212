"""Options change one thing about a job's own formats, and keep the rest."""

from pathlib import Path

import pytest

from mr_dask.cli.jobs import build_job
from mr_dask.cli.options import InputOptions, JobOptions, OutputOptions, SplitOptions
from mr_dask.core.errors import UsageError

OWN_FORMATS = """
from mr_dask import FileOutputFormat, Job
from mr_dask.formats import TextInputFormat
import mr_dask.formats as f

class OwnInput(TextInputFormat):
    def __init__(self, folder, **options):
        super().__init__(folder + "/*.log", **options)

class OwnOutput(FileOutputFormat):
    def __init__(self, name):
        super().__init__(name + "-out", compression="gzip")

    def create_writer(self, stream, context): ...
"""


def job_of(input_format, output="None", reading=(), writing=(), paths=None):
    Path("job.py").write_text(f"{OWN_FORMATS}\njob = Job({input_format}, output={output})")
    options = InputOptions(**dict(reading)), SplitOptions(), OutputOptions(**dict(writing))
    return build_job("job.py", paths, *options, JobOptions())


@pytest.mark.parametrize(
    ("start", "option", "value"),
    [
        ("TextInputFormat('a', ';'", "errors", "replace"),
        ("KeyValueTextInputFormat('a', ':'", "encoding", "cp1252"),
        ("NLineInputFormat('a', 7", "encoding", "cp1252"),
        ("FixedLengthInputFormat('a', 7", "record_length", 9),
        ("CsvInputFormat('a', ';'", "skip_rows", 2),
    ],
)
def test_an_input_keeps_its_other_arguments(start, option, value):
    source = f"f.{start}, block_size=99)"
    before, after = job_of(source).input, job_of(source, reading={option: value}).input
    public = {name: kept for name, kept in vars(before).items() if not name.startswith("_")}
    assert {name: getattr(after, name) for name in public} == public | {option: value}


@pytest.mark.parametrize("name", ["Text", "Csv", "JsonLines", "SequenceFile", "Parquet", "Avro"])
def test_an_output_keeps_its_other_arguments(name):
    source = f"f.{name}OutputFormat('out', overwrite=True)"
    before = job_of("TextInputFormat('a')", source).output
    after = job_of("TextInputFormat('a')", source, writing={"partition_by": "day"}).output
    assert after.partition_by
    assert vars(after) | {"partition_by": None} == vars(before)


def test_options_reach_a_combined_format():
    source = "f.CombineFileInputFormat(TextInputFormat('a'), 99)"
    combined = job_of(source, reading={"errors": "replace"}, paths=["b"]).input
    assert (combined.max_split_size, combined.format.errors) == (99, "replace")
    assert combined.format.paths == ("b",)


def test_a_users_own_formats_take_new_paths():
    job = job_of("OwnInput('a')", "OwnOutput('a')", paths=["b"], writing={"output": "c"})
    assert (type(job.input).__name__, job.input.paths) == ("OwnInput", ("b",))
    assert (Path(job.output.path).name, job.output.compression) == ("c", "gzip")


def test_a_format_that_hides_its_arguments_is_not_guessed_at():
    with pytest.raises(UsageError, match="Set them in the job's file"):
        job_of("OwnInput('a')", reading={"errors": "replace"})
