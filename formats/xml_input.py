"""The elements of one name in XML files, found without parsing what is inside them.

A split takes the first start tag after its own start to be a real one. That is wrong only for a
tag inside a comment or the like, or inside another element of its name. The reader before it sees
that and fails, because each reads on from its last element to the next one's tag.
"""

import logging
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Unpack

from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.core.errors import InputError, UsageError, describe_place
from mr_dask.core.sizes import KIB, format_size
from mr_dask.formats.common.encodings import as_utf8, cuts_as_bytes, standard_name, undecodable
from mr_dask.formats.common.signatures import HEAD_SIZE, check_not_binary, check_not_wide
from mr_dask.formats.common.window import Window, pieces_of
from mr_dask.protocol.file_input import FileInputFormat, FileOptions, Paths
from mr_dask.protocol.file_split import FileSplit, mark_bytes
from mr_dask.storage.status import FileStatus

logger = logging.getLogger(__name__)

_HEAD_SIZE = 16 * KIB
_NAME = re.compile(r"""[^\s<>/=!?&"']+""")
_DECLARATION = re.compile(rb"""\s*<\?xml\s[^>]*?encoding\s*=\s*["']([\w.-]+)""")
_FIRST_TAG = re.compile(
    rb"(?>(?:[^<]|<!--(?:.*?-->|.*)|<[!?])*)<([^\s<>/]+)[^<>]*(?<!/)>", re.DOTALL
)
_ATTRIBUTES = rb"""[^<>"']*(?:(?:"[^"<]*"|'[^'<]*')[^<>"']*)*"""
_START_TAG = re.compile(b"<%b>" % _ATTRIBUTES)
# The usual case in one step: the next markup is a whole element, with nothing in it to check.
_PLAIN = (
    rb"[^<]*(<%(tag)b(?=[\s/>])%(attributes)b"
    rb"(?:(?<=/)>|(?<!/)>[^<]*(?:<(?![!?]|/?%(tag)b[\s/>])[^<]*)*</%(tag)b\s*>))"
)
_OPENING, _CLOSING = re.compile(b"<"), re.compile(b">")
# Markup in which a tag is only text: how it begins, how it ends, and what it is called.
_QUOTING = {
    b"<!--": (rb"-->", "a comment"),
    b"<![CDATA[": (rb"\]\]>", "a CDATA section"),
    b"<?": (rb"\?>", "a processing instruction"),
    b"<!ENTITY": (rb"""["']""", "an entity's declaration"),
}
_INTACT = "Get an intact copy of the file."


class XmlInputFormat(FileInputFormat[int, str]):
    """Each element named `tag` is a record: its byte offset, and its text with its own tags.

    Args:
        tag: As the file spells it, with any prefix.
        encoding: Default: the one that the file declares, or else UTF-8. A file in UTF-16 or an
            East Asian encoding needs it, is not split, and has offsets that count it as UTF-8.
        errors: As for `bytes.decode`. Under "strict", an element that fails is a bad record.
    """

    _starts_anywhere = True

    def __init__(
        self,
        paths: Paths,
        tag: str,
        *,
        encoding: str | None = None,
        errors: str = "strict",
        **options: Unpack[FileOptions],
    ) -> None:
        super().__init__(paths, **options)
        if not (isinstance(tag, str) and _NAME.fullmatch(tag)):
            raise UsageError(f"tag cannot be {tag!r}.\nGive an element's bare name, such as page.")
        self.tag = tag
        name = standard_name(encoding or "utf-8", errors)
        self.encoding = name if encoding else None
        self.errors = errors
        self._transcodes = not cuts_as_bytes(name, has_own_marks=True)

    def is_splittable(self, file: FileStatus) -> bool:
        return not self._transcodes

    def create_record_reader(
        self, split: FileSplit, context: TaskContext
    ) -> Iterator[tuple[int, str]]:
        attempt, size = attempt_of(context), attempt_of(context).settings.read_buffer_size
        head, encoding = self._head_and_encoding(split)
        offset = None
        attempt.record_offset = lambda: offset
        with split.open() as stream:
            pieces = pieces_of(stream, size)
            if self._transcodes:
                pieces = as_utf8(stream, split.path, str(self.encoding), self.errors, size)
            tag = mark_bytes(self.tag, "tag", encoding)
            for place, element in _Scanner(pieces, split, tag, head, context).elements():
                offset = place
                try:
                    text = element.decode(encoding, self.errors)
                except UnicodeDecodeError as error:
                    context.bad_record(undecodable(split.path, error, place, encoding))
                else:
                    yield place, text

    def _head_and_encoding(self, split: FileSplit) -> tuple[bytes, str]:
        """The file's first bytes as they are scanned, and the encoding that they are then in."""
        with replace(split, start=0, length=0, whole=False).open() as stream:
            head = stream.read(_HEAD_SIZE)
        check_not_binary(head, split.path)
        if self._transcodes:
            return head.decode(str(self.encoding), "replace").encode(), "utf-8"
        check_not_wide(head, split.path)
        if self.encoding or not (declared := _DECLARATION.match(head, 0, HEAD_SIZE)):
            return head, self.encoding or "utf-8"
        # Programs declare UTF-16 and then save as UTF-8. It has just been read as ASCII.
        name = re.sub(r"(?i)^utf-?(16|32).*", "utf-8", declared[1].decode())
        try:
            if cuts_as_bytes(standard_name(name, self.errors), has_own_marks=True):
                return head, name
        except UsageError:
            pass
        raise InputError(
            f"{split.path}: the file declares the encoding {name}.\n"
            "Pass it as `encoding` (--encoding), by a name that Python knows."
        )


class _Scanner:
    def __init__(
        self,
        pieces: Iterator[bytes],
        split: FileSplit,
        tag: bytes,
        head: bytes,
        context: TaskContext,
    ) -> None:
        attempt = attempt_of(context)
        self._split, self._head, self._tag = split, head, tag
        self._name = tag.decode(errors="replace")
        self._limit = attempt.settings.max_record_size
        # The root's end tag counts only in a file that has one root around the records.
        root = found[1] if (found := _FIRST_TAG.match(head)) else tag
        self._root = None if root == tag or re.search(_end_tag(root), head) else root
        reach = len(tag) + len(root) + len(b"<![CDATA[")
        self._window = Window(pieces, split.start, reach, attempt)
        own, quoting = rb"/?%b[\s/>]" % re.escape(tag), (re.escape(it[1:]) for it in _QUOTING)
        self._start = re.compile(rb"<%b[\s/>]" % re.escape(tag))
        self._inside = re.compile(b"<(?:%b)" % b"|".join([own, *quoting]))
        self._plain = re.compile(_PLAIN % {b"tag": re.escape(tag), b"attributes": _ATTRIBUTES})
        self._outside = self._inside
        if self._root:
            self._outside = re.compile(b"%b|%b)" % (self._inside.pattern[:-1], _end_tag(root)[1:]))
        ends = {start: end for start, (end, _) in _QUOTING.items()} | {b'"': b'"', b"'": b"'"}
        self._ends = {start: re.compile(b"%b|<%b" % (end, own)) for start, end in ends.items()}

    def elements(self) -> Iterator[tuple[int, bytes | bytearray]]:
        window, (first, last) = self._window, self._split._record_starts()
        if first:
            if not (found := window.search(self._start, first, last)):
                return
            first = found[0]
        start = self._next_start(first)
        if start is None and self._head.strip():
            logger.warning(
                "%s has no <%s> element.\nGive the tag as the file spells it, with any prefix.",
                *(self._split.path, self._name),
            )
        while start is not None and start <= last:
            end = self._end_of(start)
            yield start, window.data[start - window.base : end - window.base]
            while plain := self._plain.match(window.data, end - window.base):
                start, element = window.base + plain.start(1), plain[1]
                if start > last or len(element) > self._limit:
                    break
                end = start + len(element)
                yield start, element
            start = self._next_start(end)

    def _next_start(self, place: int) -> int | None:
        """Of an element, from a place that is outside all of them."""
        is_open = bool(self._root)
        while found := self._window.search(self._outside, place):
            place, mark = found
            if mark[1:-1] == self._tag:
                return place
            if mark[1:-1] == b"/" + self._tag:
                raise self._fault(place, f"this </{self._name}> has no start tag.", self._outer)
            if mark.startswith(b"</"):
                place, is_open = place + 1, False
            elif (place := self._past_quoting(*found)) < 0:
                raise self._fault(found[0], "the file ends inside this markup.", _INTACT)
        if is_open and self._root:
            root = self._root.decode(errors="replace")
            raise self._fault(self._window.end, f"the file ends before </{root}>.", _INTACT)
        return None

    def _end_of(self, start: int) -> int:
        window, last = self._window, start + self._limit
        # No tag holds a second `<`, so this one is in the window once the next is.
        window.search(_OPENING, start + 1, last, start)
        if not (tag := _START_TAG.match(window.data, start - window.base)):
            if window.data.find(b"<", start - window.base + 1) < 0:
                raise self._unclosed(start)
            raise self._fault(start, "this tag is not well-formed.", "Mend it.")
        end, is_closed = window.base + tag.end(), tag[0].endswith(b"/>")
        while (
            not is_closed and end >= 0 and (found := window.search(self._inside, end, last, start))
        ):
            place, mark = found
            if mark in _QUOTING:
                end = self._past_quoting(place, mark, last, start)
            elif not mark.startswith(b"</"):
                problem = f"this <{self._name}> is inside the one at byte {start:,}."
                raise self._fault(place, problem, f"Close that one. {self._outer}")
            elif closing := window.search(_CLOSING, place, last, start):
                end, is_closed = closing[0] + 1, True
            else:
                break
        if not is_closed or end > last:
            raise self._unclosed(start)
        return end

    def _past_quoting(
        self, place: int, mark: bytes, last: int = sys.maxsize, keep: int = -1
    ) -> int:
        """Where the comment or the like that begins here ends, or -1."""
        kind = _QUOTING[mark][1]
        # An entity's value is passed in two steps: to its opening quote, and to the same again.
        for _ in range(2 if mark == b"<!ENTITY" else 1):
            if not (found := self._window.search(self._ends[mark], place + len(mark), last, keep)):
                return -1
            place, mark = found
            if mark.startswith(b"<"):
                raise self._fault(
                    place,
                    f"this tag of <{self._name}> is inside {kind}, where a split would take it "
                    "for a real one.",
                    "Remove it, or write its `<` as `&lt;`.",
                )
        return place + len(mark)

    @property
    def _outer(self) -> str:
        return f"If <{self._name}> elements nest, give the tag of one that holds them."

    def _unclosed(self, start: int) -> InputError:
        if self._window.end - start <= self._limit:
            return self._fault(start, f"the file ends inside this <{self._name}>.", _INTACT)
        return self._fault(
            start,
            f"this <{self._name}> does not close within {format_size(self._limit)}.",
            "Give the tag of a smaller element, or raise mr-dask.max-record-size.",
        )

    def _fault(self, place: int, problem: str, remedy: str) -> InputError:
        return InputError(f"{describe_place(self._split.path, place)}: {problem}\n{remedy}")


def _end_tag(name: bytes) -> bytes:
    return rb"</%b[\s>]" % re.escape(name)
