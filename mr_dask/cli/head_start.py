"""Lets a run's own cluster begin to load while the command is still parsing its options."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from mr_dask.cluster.client.fork_server import ForkServer

FORK_SERVER = ForkServer()


@contextmanager
def head_start(arguments: Sequence[str]) -> Iterator[None]:
    """A wrong guess costs only time, as the run itself starts or closes the server as it needs."""
    options = {argument.partition("=")[0] for argument in arguments}
    is_a_run = len(arguments) > 1 and arguments[0] in ("run", "streaming")
    with closing(FORK_SERVER):
        if is_a_run and options.isdisjoint({"--scheduler", "--help", "-h"}):
            FORK_SERVER.start()
        yield
