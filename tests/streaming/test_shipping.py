import io
import os
import stat
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from support.command import mr_dask
from support.minio import KEY, SECRET

from mr_dask.streaming import archives

UPPER = "#!/bin/sh\ntr a-z A-Z\n"


def pack(kind, *members):
    """Each member is a name with a file's bytes, or with a link's target. None can be run."""
    if kind == "zip":
        with zipfile.ZipFile("packed", "w") as archive:
            for name, held in members:
                info = zipfile.ZipInfo(name)
                info.external_attr = (stat.S_IFLNK if isinstance(held, str) else 0o644) << 16
                archive.writestr(info, held)
        return
    with tarfile.open("packed", "w:gz") as archive:
        for name, held in members:
            info = tarfile.TarInfo(name)
            if isinstance(held, str):
                info.linkname = held
                info.type = tarfile.LNKTYPE if name == "hard" else tarfile.SYMTYPE
                archive.addfile(info)
            else:
                info.size = len(held)
                archive.addfile(info, io.BytesIO(held))


@pytest.mark.parametrize(
    "line",
    [
        "-files dir/map.sh -mapper dir/map.sh",
        "-files dir/map.sh#renamed -mapper dir/map.sh",
        "-files file://{here}/dir/map.sh -mapper dir/map.sh",
        "-files dir/map.sh -mapper 'sh dir/map.sh'",
        "-files dir -mapper dir/map.sh",
        "-files dir/map.sh -mapper 'sh -c ./map.sh'",
    ],
)
def test_a_script_may_be_named_by_the_path_that_it_came_from(parts, line):
    Path("dir").mkdir()
    Path("dir/map.sh").write_text(UPPER)
    assert parts(line.format(here=Path.cwd())) == [b"A\t\n"]
    assert not os.access("dir/map.sh", os.X_OK)


@pytest.mark.parametrize("way", ["fs.s3a", "storage options"])
def test_the_input_the_output_and_the_mapper_may_be_on_s3(s3, way):
    folder = s3.new_folder()
    s3.fs.pipe(
        {f"{folder}/in": b"a\n", f"{folder}/map.sh": f"{UPPER}env | grep -c {SECRET}; :".encode()}
    )
    options = [f"--storage-option={name}={value}" for name, value in s3.storage_options.items()]
    if way == "fs.s3a":
        settings = {"access.key": KEY, "secret.key": SECRET, "connection.ssl.enabled": "false"}
        settings |= {"endpoint": s3.endpoint.removeprefix("http://"), "path.style.access": "true"}
        options = [f"-Dfs.s3a.{name}={value}" for name, value in settings.items()]
    url = folder.replace("s3:", "s3a:")
    outcome = mr_dask(
        *("streaming", "-input", f"{url}/in", "-output", f"{url}/out", "-mapper", f"{url}/map.sh"),
        *(*options, "--scheduler", "synchronous", "--checkpoint", f"{url}/kept"),
    )
    assert outcome.code == 0, outcome.err
    assert s3.fs.cat_file(f"{folder}/out/part-r-00000") == b"0\t\nA\t\n"
    assert SECRET not in outcome.err


@pytest.mark.parametrize("kind", ["tar", "zip"])
def test_an_archive_of_a_virtualenv_runs(parts, kind):
    pack(
        kind,
        ("bin/python", sys.executable),
        ("bin/upper", UPPER.encode()),
        ("lib/word.py", b"print('linked')"),
        ("lib64", "lib"),
    )
    line = "-archives packed#env -mapper 'env/bin/python env/lib64/word.py' -reducer env/bin/upper"
    assert parts(line) == [b"LINKED\t\n"]


def test_a_hard_link_is_a_copy_of_its_member(parts):
    pack("tar", ("first", b"shared\n"), ("hard", "first"))
    assert parts("-archives packed -mapper 'cat packed/hard'") == [b"shared\t\n"]


@pytest.mark.parametrize("kind", ["tar", "zip"])
@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_no_member_is_written_outside_its_folder(streaming, tmp_path, kind):
    (outside := tmp_path / "outside").mkdir()
    (kept := outside / "kept").write_text("kept")
    for members, code in [
        ([("../" * 20 + f"{outside}/new", b"x")], 2),
        ([("link", str(outside)), ("link/new", b"x")], 2),
        ([("link", str(kept)), ("link", b"x"), (f"{outside}/new", b"x")], 0),
        ([("hard", str(kept))], 2 if kind == "tar" else 0),
    ]:
        pack(kind, *members)
        assert streaming("-archives packed -mapper cat --overwrite").code == code
        assert (os.listdir(outside), kept.read_text()) == (["kept"], "kept")
        assert not os.access(kept, os.X_OK)


@pytest.mark.parametrize("kind", ["tar", "zip"])
def test_an_archive_that_is_too_large_or_cut_off_is_refused(streaming, monkeypatch, kind):
    pack(kind, ("a", os.urandom(30_000)), ("b", os.urandom(30_000)))
    with monkeypatch.context() as patch:
        patch.setattr(archives, "MAX_UNPACKED_BYTES", 50_000)
        assert "unpacks to over" in streaming("-archives packed").err
    os.truncate("packed", 40_000)
    assert "cannot be unpacked" in streaming("-archives packed").err


def test_a_checkpoint_never_answers_for_an_edited_script_file_archive_or_setting(streaming):
    def write(script="a", side="a", member="a", setting="a"):
        Path("map.sh").write_text(f"echo {script} $(cat side packed/member) $setting")
        Path("side").write_text(f"{side} ")
        if member != "a" or not Path("packed").exists():
            pack("zip", ("member", member.encode()))
        property = f"<property name='setting' value='{setting}'/>"
        Path("conf.xml").write_text(f"<configuration>{property}</configuration>")

    def run():
        line = "-files map.sh,side -archives packed -conf conf.xml -mapper ./map.sh"
        outcome = streaming(f"{line} --checkpoint kept --overwrite", source="-input steady")
        return Path("out/part-r-00000").read_text().split(), "1 map and 1 reducer\n" in outcome.err

    Path("steady").write_text("line\n")
    write()
    assert [run(), run()] == [(["a"] * 4, False), (["a"] * 4, True)]
    edits = {}
    for name in ("script", "side", "member", "setting"):
        edits[name] = "b"
        write(**edits)
        assert run() == (["b"] * len(edits) + ["a"] * (4 - len(edits)), False)
