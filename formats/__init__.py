"""The built-in formats. Each imports the library that it rests on only when it is used.

A module is named after its class. A format with helpers has a folder.
"""

from mr_dask.formats.archive.input import ArchiveInputFormat
from mr_dask.formats.arrow_input import ArrowInputFormat
from mr_dask.formats.avro.input import AvroInputFormat
from mr_dask.formats.avro.output import AvroOutputFormat
from mr_dask.formats.combine_file_input import CombineFileInputFormat
from mr_dask.formats.csv.input import CsvInputFormat
from mr_dask.formats.csv.output import CsvOutputFormat
from mr_dask.formats.dask_input import DaskInputFormat
from mr_dask.formats.fixed_length_input import FixedLengthInputFormat
from mr_dask.formats.iterable_input import IterableInputFormat
from mr_dask.formats.join import Join
from mr_dask.formats.json_array.input import JsonArrayInputFormat
from mr_dask.formats.json_lines.input import JsonLinesInputFormat
from mr_dask.formats.json_lines.output import JsonLinesOutputFormat
from mr_dask.formats.key_value_text_input import KeyValueTextInputFormat
from mr_dask.formats.multiple_inputs import MultipleInputs
from mr_dask.formats.nline_input import NLineInputFormat
from mr_dask.formats.null_output import NullOutputFormat
from mr_dask.formats.orc_input import OrcInputFormat
from mr_dask.formats.pairs.input import PairsInputFormat
from mr_dask.formats.pairs.output import PairsOutputFormat
from mr_dask.formats.parquet.input import ParquetInputFormat
from mr_dask.formats.parquet.output import ParquetOutputFormat
from mr_dask.formats.sequence_file.input import SequenceFileInputFormat
from mr_dask.formats.sequence_file.output import SequenceFileOutputFormat
from mr_dask.formats.table_input import TableInputFormat
from mr_dask.formats.text_input import TextInputFormat
from mr_dask.formats.text_output import TextOutputFormat
from mr_dask.formats.warc_input import WarcInputFormat
from mr_dask.formats.whole_file_input import WholeFileInputFormat
from mr_dask.formats.xml_input import XmlInputFormat

__all__ = [
    "ArchiveInputFormat",
    "ArrowInputFormat",
    "AvroInputFormat",
    "AvroOutputFormat",
    "CombineFileInputFormat",
    "CsvInputFormat",
    "CsvOutputFormat",
    "DaskInputFormat",
    "FixedLengthInputFormat",
    "IterableInputFormat",
    "Join",
    "JsonArrayInputFormat",
    "JsonLinesInputFormat",
    "JsonLinesOutputFormat",
    "KeyValueTextInputFormat",
    "MultipleInputs",
    "NLineInputFormat",
    "NullOutputFormat",
    "OrcInputFormat",
    "PairsInputFormat",
    "PairsOutputFormat",
    "ParquetInputFormat",
    "ParquetOutputFormat",
    "SequenceFileInputFormat",
    "SequenceFileOutputFormat",
    "TableInputFormat",
    "TextInputFormat",
    "TextOutputFormat",
    "WarcInputFormat",
    "WholeFileInputFormat",
    "XmlInputFormat",
]
