"""What a command runs from outside the job, as far as its words tell, for a checkpoint."""

import hashlib
import os
import re
import shutil

from mr_dask.streaming.command import Command
from mr_dask.tasks.reach import Unfingerprintable

# A word may be a whole script, as after `sh -c`.
_NAME = re.compile(r"""[^\s'"`;:,|&<>()=]+""")


def programs_of(command: Command | None) -> list[tuple[str, str]]:
    """The name and digest of each installed program that it names, as this machine has them."""
    if command is None:
        return []
    texts = [*command.words, *command.variables.values()]
    names = {*texts, *_NAME.findall(" ".join(texts))} - set(command.files)
    search = command.variables.get("PATH")
    found = {name: shutil.which(name, path=search) for name in names if "/" not in name}
    for name in sorted(names):
        path = os.path.expanduser(os.path.expandvars(name))
        if os.path.isabs(path) and os.path.exists(path) and not re.fullmatch("/+|/dev/.*", path):
            # A script or a folder leads to more files, which nothing here would notice.
            if not _is_compiled_program(path):
                raise Unfingerprintable(f"it names {name}, which is not shipped with -file")
            found[name] = path
    program = command.words[0]
    if not (found.get(program) or os.path.normpath(program).partition("/")[0] in command.files):
        raise Unfingerprintable(f"{program} is not on this machine")
    return sorted((name, _digest_of(path)) for name, path in found.items() if path)


def _is_compiled_program(path: str) -> bool:
    if not (os.path.isfile(path) and os.access(path, os.R_OK | os.X_OK)):
        return False
    with open(path, "rb") as file:
        return b"\0" in file.read(64)


def _digest_of(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        raise Unfingerprintable(f"{path} cannot be read") from None
