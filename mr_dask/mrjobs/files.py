"""What an MRJob's tasks find in their folder: its script, its modules and its files."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mrjob.setup import name_uniquely, parse_legacy_hash_path
from mrjob.util import expand_path

from mr_dask.streaming.shipping import Shipment
from mr_dask.tasks.shipping.local_modules import find_local_modules


class JobFiles:
    """They are all in `shipment`.

    Attributes:
        script: Its name in the folder.
        arguments: Those that tasks are given, with files under their new names.
        python_files: The names of those of --py-files.
    """

    def __init__(
        self, script: Path, job: Any, more: Sequence[str], storage_options: Mapping[str, Any]
    ) -> None:
        # A job reads its files each time that it is run.
        staging = Path(tempfile.mkdtemp(prefix="mr-dask-"))
        atexit.register(shutil.rmtree, staging, ignore_errors=True)
        (staging / "files").mkdir()
        self.shipment = Shipment(staging / "files", lambda _: storage_options)
        described = job._job_kwargs()
        for kind in ("file", "dir", "archive"):
            given = [*described[f"upload_{kind}s"], *(more if kind == "file" else ())]
            for path in given:
                self._add(parse_legacy_hash_path(kind, path, must_name=f"{kind.upper()}S"))
        self.script = self.shipment.add(str(script))
        self.python_files = [self._add({"path": path}) for path in job.options.py_files or ()]
        self.arguments = [
            self._add(word) if isinstance(word, dict) else word
            for word in job._non_option_kwargs()["extra_args"]
            if word is not None
        ]
        self._add_modules(script, staging / "modules")

    def _add(self, file: Mapping[str, Any]) -> str:
        path = expand_path(file["path"])
        name = file.get("name") or name_uniquely(path, self.shipment.paths)
        return self.shipment.add_as(path, name, is_archive=file.get("type") == "archive")

    def _add_modules(self, script: Path, folder: Path) -> None:
        """The user's own that the script imports, as the inline runner would find them."""
        code = compile(script.read_bytes(), script, "exec", dont_inherit=True)
        folder.mkdir()
        for name, module in find_local_modules([code]).modules.items():
            path = folder / (
                name.replace(".", "/") + ("/__init__.py" if module.is_package else ".py")
            )
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(module.source)
        for name in sorted(set(os.listdir(folder)) - self.shipment.paths.keys()):
            self.shipment.add(str(folder / name))
