"""A splittable reader of FASTA, where each sequence follows a line that starts with `>`."""

from collections.abc import Iterator

from mr_dask import FileInputFormat, FileSplit, TaskContext


class FastaInputFormat(FileInputFormat[str, str]):
    """Each sequence is a record: its header, and its letters without the line breaks."""

    def create_record_reader(
        self, split: FileSplit, context: TaskContext
    ) -> Iterator[tuple[str, str]]:
        for offset, entry in split.records(delimiter=b"\n>"):
            # The delimiter takes the `>` of every entry but the file's first.
            if offset == 0 and not entry.startswith(b">"):
                if entry.strip():
                    context.bad_record("there is text before the first `>`.\nIs this FASTA?")
                continue
            header, _, letters = (entry if offset else entry[1:]).decode().partition("\n")
            if "\r" in header.strip():
                context.bad_record("lines end with a lone CR.\nSave the file with LF or CRLF.")
            else:
                yield header.strip(), "".join(letters.split())
