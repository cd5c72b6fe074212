"""The built-in formats. Each imports the library that it rests on only when it is used."""

from mr_dask.formats.avro import AvroInputFormat
from mr_dask.formats.avro_output import AvroOutputFormat
from mr_dask.formats.combine import CombineFileInputFormat
from mr_dask.formats.csv_input import CsvInputFormat
from mr_dask.formats.csv_output import CsvOutputFormat
from mr_dask.formats.fixed import FixedLengthInputFormat
from mr_dask.formats.iterable import IterableInputFormat
from mr_dask.formats.json_lines_input import JsonLinesInputFormat
from mr_dask.formats.json_lines_output import JsonLinesOutputFormat
from mr_dask.formats.keyvalue import KeyValueTextInputFormat
from mr_dask.formats.multiple import MultipleInputs
from mr_dask.formats.nline import NLineInputFormat
from mr_dask.formats.null import NullOutputFormat
from mr_dask.formats.pairs import PairsInputFormat, PairsOutputFormat
from mr_dask.formats.parquet_input import ParquetInputFormat
from mr_dask.formats.parquet_output import ParquetOutputFormat
from mr_dask.formats.sequence_file import SequenceFileInputFormat
from mr_dask.formats.sequence_file_output import SequenceFileOutputFormat
from mr_dask.formats.text import TextInputFormat
from mr_dask.formats.text_output import TextOutputFormat
from mr_dask.formats.whole_file import WholeFileInputFormat

__all__ = [
    "AvroInputFormat",
    "AvroOutputFormat",
    "CombineFileInputFormat",
    "CsvInputFormat",
    "CsvOutputFormat",
    "FixedLengthInputFormat",
    "IterableInputFormat",
    "JsonLinesInputFormat",
    "JsonLinesOutputFormat",
    "KeyValueTextInputFormat",
    "MultipleInputs",
    "NLineInputFormat",
    "NullOutputFormat",
    "PairsInputFormat",
    "PairsOutputFormat",
    "ParquetInputFormat",
    "ParquetOutputFormat",
    "SequenceFileInputFormat",
    "SequenceFileOutputFormat",
    "TextInputFormat",
    "TextOutputFormat",
    "WholeFileInputFormat",
]
