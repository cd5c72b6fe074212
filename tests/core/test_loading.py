"""The collector is left as the program had it."""

import subprocess
import sys

import pytest

AS_IT_WAS = """
import gc
mine = []
{setting}
was = gc.isenabled(), any(each is mine for each in gc.get_objects())
import mr_dask
assert (gc.isenabled(), any(each is mine for each in gc.get_objects())) == was
"""


@pytest.mark.parametrize("setting", ["", "gc.disable()", "gc.freeze()"])
def test_importing_neither_enables_nor_thaws_nor_freezes(setting):
    subprocess.run([sys.executable, "-c", AS_IT_WAS.format(setting=setting)], check=True)
