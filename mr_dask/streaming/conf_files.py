"""-conf: settings in Hadoop's XML."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from xml.etree import ElementTree

from mr_dask.core.errors import UsageError
from mr_dask.storage.location import describe_failure, locate

_VARIABLE = re.compile(r"\$\{([^}$ ]+)\}")
_FROM_ENVIRONMENT = re.compile(r"env\.(\w+)(?:(:?)-(.*))?")
# Hadoop's own limit, which also ends a setting that names itself.
_MOST_SUBSTITUTIONS = 20


def read_conf_files(paths: Sequence[str], overrides: Mapping[str, str]) -> dict[str, str]:
    """A later value replaces an earlier one that is not final. `overrides` are for `${name}`."""
    values: dict[str, str] = {}
    final: set[str] = set()
    for path in paths:
        for name, value, is_final in _properties(path):
            if name not in final:
                values[name] = value
            if is_final:
                final.add(name)
    return {name: _expanded(name, text, {**values, **overrides}) for name, text in values.items()}


def _properties(path: str) -> Iterator[tuple[str, str, bool]]:
    file = locate(path)
    try:
        root = ElementTree.fromstring(file.fs.cat_file(file.path))
    except (OSError, ValueError, LookupError, ElementTree.ParseError) as error:
        raise UsageError(
            f"-conf {file.url} cannot be read: {describe_failure(error)}.\n"
            "Give an XML file of Hadoop's <property> elements."
        ) from None
    if root.tag != "configuration":
        raise UsageError(f"-conf {file.url} has no <configuration>.\nPut its properties in one.")
    if root.find(".//{*}include") is not None:
        raise UsageError(f"-conf {file.url} includes another file.\nGive each with its own -conf.")
    for element in root.iter("property"):
        name, value, final = (
            element.findtext(field) or element.get(field, "")
            for field in ("name", "value", "final")
        )
        if name.strip() and value:
            yield name.strip(), value, final == "true"


def _expanded(name: str, text: str, values: Mapping[str, str]) -> str:
    """As in Hadoop, it stops at the first variable that has no value."""
    for _ in range(_MOST_SUBSTITUTIONS + 1):
        if not (found := _VARIABLE.search(text)) or (value := _look_up(found[1], values)) is None:
            return text
        text = text[: found.start()] + value + text[found.end() :]
    raise UsageError(
        f"{name}, of -conf, needs over {_MOST_SUBSTITUTIONS} substitutions.\n"
        "Check that it does not name itself."
    )


def _look_up(variable: str, values: Mapping[str, str]) -> str | None:
    if found := _FROM_ENVIRONMENT.fullmatch(variable):
        name, colon, default = found.groups()
        return (os.environ.get(name) or default) if colon else os.environ.get(name, default)
    return values.get(variable)
