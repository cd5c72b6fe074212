"""The process that drives a detached job, on the scheduler's machine. It is a client like any."""

import logging
import os
import pickle
import sys
import threading
import time
import traceback
from contextlib import suppress
from typing import BinaryIO

from distributed import Client

from mr_dask.cluster.client.backend import DaskBackend
from mr_dask.cluster.client.deployment import Deployment
from mr_dask.cluster.client.outcomes import pack_outcome
from mr_dask.cluster.messages import FRAME_HEADER
from mr_dask.core.errors import MapReduceError
from mr_dask.core.history import Progress
from mr_dask.driver.driver import Driver
from mr_dask.result import JobResult
from mr_dask.storage.location import redact
from mr_dask.tasks.shipping.importing import Importer
from mr_dask.tasks.shipping.run_spec import RunSpec

_PROGRESS_SECONDS = 0.2


class _RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


class _DriverProcess:
    def __init__(self, orders: BinaryIO, frames: BinaryIO) -> None:
        self._orders, self._frames = orders, frames
        self._address, self._security = pickle.load(orders)
        self._spec: RunSpec
        self._spec, levels = pickle.load(orders)
        self._driver: Driver | None = None
        self._ended = threading.Event()
        handler = logging.StreamHandler()
        handler.setFormatter(_RedactingFormatter("%(levelname)s %(name)s: %(message)s"))
        logging.root.addHandler(handler)
        for name, level in levels.items():
            logging.getLogger(name).setLevel(level)

    def run(self) -> None:
        with suppress(OSError):  # On a shared disk, a format's relative paths then hold.
            os.chdir(self._spec.folder)
        reporting = threading.Thread(target=self._keep_reporting)
        reporting.start()
        with Importer.open(self._spec.bundle).in_effect(lambda: None):
            outcome = self._drive()
            self._ended.set()
            reporting.join()
            last = self._driver.progress if self._driver else Progress("failed")
            self._send(pickle.dumps(last))
            self._send(pack_outcome(outcome, self._spec.bundle.modules), is_last=True)

    def _drive(self) -> JobResult | BaseException:
        try:
            with Client(self._address, security=self._security, set_as_default=False) as client:
                self._driver = driver = self._load(client)
                threading.Thread(target=self._await_cancel, args=[driver], daemon=True).start()
                return driver.run()
        except BaseException as error:
            details = error if isinstance(error, MapReduceError) else traceback.format_exc()
            print(redact(str(details)), file=sys.stderr)
            return error

    def _load(self, client: Client) -> Driver:
        try:
            return Driver(self._spec, DaskBackend(Deployment(client)))
        except (ImportError, AttributeError) as error:
            raise MapReduceError(
                f"The scheduler's machine cannot load the job: {error}.\n"
                "A detached job is driven there, so install there too what the job imports."
            ) from None

    def _await_cancel(self, driver: Driver) -> None:
        self._orders.read()
        driver.cancel()
        # A format that is stuck would otherwise keep this process for good.
        time.sleep(self._spec.settings.lease)
        while driver.progress.state == "committing":
            time.sleep(self._spec.settings.lease)
        if not self._ended.is_set():
            print("The driver was ended, as it did not stop when cancelled.", file=sys.stderr)
            os._exit(1)

    def _keep_reporting(self) -> None:
        while not self._ended.wait(_PROGRESS_SECONDS):
            if self._driver:
                self._send(pickle.dumps(self._driver.progress))

    def _send(self, content: bytes, *, is_last: bool = False) -> None:
        with suppress(BrokenPipeError):  # The scheduler has gone.
            self._frames.writelines([FRAME_HEADER.pack(is_last, len(content)), content])
            self._frames.flush()


def main() -> None:
    # The job's own code must neither read the orders nor print among the frames.
    with open(os.dup(0), "rb") as orders, open(os.dup(1), "wb") as frames:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        try:
            _DriverProcess(orders, frames).run()
        except BaseException:
            print(redact(traceback.format_exc()), file=sys.stderr)
        finally:
            os._exit(
                1
            )  # Only if the scheduler, which ends this process, has gone or got no outcome.


if __name__ == "__main__":
    main()
