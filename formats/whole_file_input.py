"""One record for each file."""

from collections.abc import Iterator

from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.core.sizes import format_size
from mr_dask.protocol.file_input import FileInputFormat
from mr_dask.protocol.file_split import FileSplit
from mr_dask.storage.status import FileStatus


class WholeFileInputFormat(FileInputFormat[str, bytes]):
    """Each file is one record: its path and its bytes."""

    def is_splittable(self, file: FileStatus) -> bool:
        return False

    def create_record_reader(
        self, split: FileSplit, context: TaskContext
    ) -> Iterator[tuple[str, bytes]]:
        limit, file = attempt_of(context).settings.max_record_size, split.file
        # Where the length is known, a file that is too long is refused without being read.
        length = file.length if file._ranged and not file.compression else None
        if length is None or length <= limit:
            with split.open() as stream:
                data = stream.read(limit + 1 if length is None else length)
            if len(data) <= limit:
                yield split.path, data
                return
        context.bad_record(
            f"the file is longer than a record may be ({format_size(limit)}).\n"
            "Use a format that splits it, or raise mr-dask.max-record-size."
        )
