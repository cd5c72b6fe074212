"""The built-in formats. Each is imported when it is first named, and its library when it is used.

A module is named after its class. A format with helpers has a folder.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_MODULES = {
    "ArchiveInputFormat": "archive.input",
    "ArrowInputFormat": "arrow_input",
    "AvroInputFormat": "avro.input",
    "AvroOutputFormat": "avro.output",
    "CombineFileInputFormat": "combine_file_input",
    "CsvInputFormat": "csv.input",
    "CsvOutputFormat": "csv.output",
    "DaskInputFormat": "dask_input",
    "FixedLengthInputFormat": "fixed_length_input",
    "IterableInputFormat": "iterable_input",
    "Join": "join",
    "JsonArrayInputFormat": "json_array.input",
    "JsonLinesInputFormat": "json_lines.input",
    "JsonLinesOutputFormat": "json_lines.output",
    "KeyValueTextInputFormat": "key_value_text_input",
    "MultipleInputs": "multiple_inputs",
    "NLineInputFormat": "nline_input",
    "NullOutputFormat": "null_output",
    "OrcInputFormat": "orc_input",
    "PairsInputFormat": "pairs.input",
    "PairsOutputFormat": "pairs.output",
    "ParquetInputFormat": "parquet.input",
    "ParquetOutputFormat": "parquet.output",
    "SequenceFileInputFormat": "sequence_file.input",
    "SequenceFileOutputFormat": "sequence_file.output",
    "TableInputFormat": "table_input",
    "TextInputFormat": "text_input",
    "TextOutputFormat": "text_output",
    "WarcInputFormat": "warc_input",
    "WholeFileInputFormat": "whole_file_input",
    "XmlInputFormat": "xml_input",
}

if TYPE_CHECKING:
    from mr_dask.formats.archive.input import ArchiveInputFormat as ArchiveInputFormat
    from mr_dask.formats.arrow_input import ArrowInputFormat as ArrowInputFormat
    from mr_dask.formats.avro.input import AvroInputFormat as AvroInputFormat
    from mr_dask.formats.avro.output import AvroOutputFormat as AvroOutputFormat
    from mr_dask.formats.combine_file_input import CombineFileInputFormat as CombineFileInputFormat
    from mr_dask.formats.csv.input import CsvInputFormat as CsvInputFormat
    from mr_dask.formats.csv.output import CsvOutputFormat as CsvOutputFormat
    from mr_dask.formats.dask_input import DaskInputFormat as DaskInputFormat
    from mr_dask.formats.fixed_length_input import FixedLengthInputFormat as FixedLengthInputFormat
    from mr_dask.formats.iterable_input import IterableInputFormat as IterableInputFormat
    from mr_dask.formats.join import Join as Join
    from mr_dask.formats.json_array.input import JsonArrayInputFormat as JsonArrayInputFormat
    from mr_dask.formats.json_lines.input import JsonLinesInputFormat as JsonLinesInputFormat
    from mr_dask.formats.json_lines.output import JsonLinesOutputFormat as JsonLinesOutputFormat
    from mr_dask.formats.key_value_text_input import (
        KeyValueTextInputFormat as KeyValueTextInputFormat,
    )
    from mr_dask.formats.multiple_inputs import MultipleInputs as MultipleInputs
    from mr_dask.formats.nline_input import NLineInputFormat as NLineInputFormat
    from mr_dask.formats.null_output import NullOutputFormat as NullOutputFormat
    from mr_dask.formats.orc_input import OrcInputFormat as OrcInputFormat
    from mr_dask.formats.pairs.input import PairsInputFormat as PairsInputFormat
    from mr_dask.formats.pairs.output import PairsOutputFormat as PairsOutputFormat
    from mr_dask.formats.parquet.input import ParquetInputFormat as ParquetInputFormat
    from mr_dask.formats.parquet.output import ParquetOutputFormat as ParquetOutputFormat
    from mr_dask.formats.sequence_file.input import (
        SequenceFileInputFormat as SequenceFileInputFormat,
    )
    from mr_dask.formats.sequence_file.output import (
        SequenceFileOutputFormat as SequenceFileOutputFormat,
    )
    from mr_dask.formats.table_input import TableInputFormat as TableInputFormat
    from mr_dask.formats.text_input import TextInputFormat as TextInputFormat
    from mr_dask.formats.text_output import TextOutputFormat as TextOutputFormat
    from mr_dask.formats.warc_input import WarcInputFormat as WarcInputFormat
    from mr_dask.formats.whole_file_input import WholeFileInputFormat as WholeFileInputFormat
    from mr_dask.formats.xml_input import XmlInputFormat as XmlInputFormat
else:  # A type checker that saw these would accept any misspelt name.
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> type:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = found = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
        return found

    def __dir__() -> list[str]:
        return sorted({*globals(), *_MODULES})
