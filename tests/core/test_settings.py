import json
from pathlib import Path

from mr_dask.core.settings import load_settings


def test_settings_keep_their_released_defaults():
    records = list(Path(__file__).parents[1].glob("released/*/settings.json"))
    assert records
    for record in records:
        defaults = json.loads(record.read_text())
        now = {name: getattr(load_settings(), name.replace("-", "_")) for name in defaults}
        assert now == defaults
