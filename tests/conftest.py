import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

pytest_plugins = [
    "support.minio",
    "support.hdfs",
    "support.outputs",
    "support.dask_processes",
    "support.dividing",
]
pytest_plugins += ["support.gcs", "support.file_servers"]


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Seek indexes go to a folder of the tests' own, and not to the user's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
