import pytest

from mr_dask.tasks.shipping.local_modules import find_local_modules


@pytest.mark.parametrize(
    ("folder", "is_sent"),
    [
        ("my-packages", True),
        ("site-packages-notes/src", True),
        ("other/site-packages", False),
        ("other/dist-packages/nested", False),
    ],
)
def test_a_module_is_sent_unless_it_is_installed(tmp_path, monkeypatch, folder, is_sent):
    (folder := tmp_path / folder).mkdir(parents=True)
    (folder / "tidying.py").write_text("CASE = str.upper")
    monkeypatch.syspath_prepend(folder)
    bundle = find_local_modules([compile("import tidying", folder / "job.py", "exec")])
    assert ("tidying" in bundle.modules, bool(bundle.scripts)) == (is_sent, is_sent)
