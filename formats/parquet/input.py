"""Rows of Parquet files, split by row group."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, BinaryIO, Unpack

from mr_dask.core.attempt import Attempt
from mr_dask.formats.common.columnar import (
    ColumnarFile,
    ColumnarInputFormat,
    ColumnarSplit,
    RowGroup,
    last_first,
    no_such_column,
)
from mr_dask.formats.parquet.hive import folder_columns, folder_values
from mr_dask.protocol.file_input import FileInputFormat, FileOptions, Paths
from mr_dask.protocol.planning.context import PlanContext

if TYPE_CHECKING:
    import pyarrow

    from mr_dask.formats.parquet.filters import RowFilter


class ParquetInputFormat(ColumnarInputFormat):
    """Each row is a record: its number in its file, from 0, and a dict.

    Subfolders are read too, and one named `year=2026` gives its rows a column `year`.

    Args:
        columns: The columns to read, in this order. One that a file lacks is None. Default: all.
        filters: The rows to keep, as for `pyarrow.parquet.read_table`: a list of tuples such as
            `("year", ">=", 2026)`, a list of such lists, or an expression. In a list, text such
            as "2026-03-01" is read as the column's type. A NaN that matches is kept, where pyarrow
            can lose it.
    """

    _kind = "Parquet"

    def __init__(
        self,
        paths: Paths,
        columns: Sequence[str] | None = None,
        *,
        filters: Any = None,
        **options: Unpack[FileOptions],
    ) -> None:
        super().__init__(paths, columns, **options)
        self.filters = filters
        if filters is not None:
            from mr_dask.formats.parquet.filters import check_filters

            check_filters(filters)

    def get_splits(self, context: PlanContext) -> Sequence[ColumnarSplit]:
        if self.filters is None:
            return super().get_splits(context)
        from mr_dask.formats.parquet.filters import likely_matches

        if not (listed := list(map(self._complete, self.list_files()))):
            return []
        columns = folder_columns({file.path for file in listed}, self._locations())
        files = [
            ColumnarSplit(file, 0, file.length, whole=True, folder_columns=columns[file.path])
            for file in listed
        ]
        # Some footer has to give the columns' types. It had best be one that is read anyway.
        likely = likely_matches(self.filters, columns)
        to_sample = sorted(last_first(files), key=lambda file: file.path not in likely)
        row_filter, schema = self._bind(to_sample)
        types = self._find_columns(to_sample) if self.columns else {}
        kept = row_filter.possible_files(columns, schema)
        pruned = copy.copy(self)
        vars(pruned)["list_files"] = [file for file in listed if file.path in kept].copy
        return [
            split._with_type(
                ColumnarSplit,
                folder_columns=columns[split.path],
                column_types=types,
                row_filter=row_filter,
            )
            for split in FileInputFormat.get_splits(pruned, context)
        ]

    def _bind(self, files: Sequence[ColumnarSplit]) -> tuple[RowFilter, pyarrow.Schema]:
        """Reads footers until it has seen each column that is tested. The schema is the first's."""
        from mr_dask.formats.parquet.filters import MissingColumnError, bind

        schemas = []
        for known, schema in self._schemas(files):
            schemas.append(schema)
            try:
                return bind(self.filters, known), schemas[0]
            except MissingColumnError as error:
                missing = str(error)
        raise no_such_column(missing, files, known)

    def _read_schema(self, stream: BinaryIO) -> pyarrow.Schema:
        from mr_dask.formats.parquet.reader import read_schema

        return read_schema(stream)

    def _open(
        self, split: ColumnarSplit, stream: BinaryIO, attempt: Attempt
    ) -> tuple[ColumnarFile, Sequence[RowGroup]]:
        from mr_dask.formats.parquet.footer import footer_of
        from mr_dask.formats.parquet.reader import GroupReader

        footer = footer_of(split, stream, attempt.run_id)
        reader, groups = GroupReader(stream, footer.metadata), footer.groups_of(split)
        if groups and (row_filter := split.row_filter):
            key = row_filter.key(), *split.folder_columns.items()
            if (possible := footer.possible_groups.get(key)) is None:
                folders = folder_values(reader.schema, split.folder_columns, split.path)
                possible = row_filter.possible_groups(stream, reader.schema, folders, split.path)
                footer.possible_groups[key] = possible
            groups = [group for group in groups if group.number in possible]
        return reader, groups
