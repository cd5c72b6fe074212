import os
import zipfile

import pytest
from support.minio import KEY, SECRET
from support.outputs import claimed, on, write_parts
from support.reading import values_of
from support.servers import free_port

from mr_dask.core.errors import InputError, OutputError, UsageError
from mr_dask.formats import TextInputFormat, TextOutputFormat
from mr_dask.storage.location import locate

PAIRS = [("a", 1)]


def refusal(output, inputs=()):
    with pytest.raises(OutputError) as refused, claimed(output, inputs):
        pass
    return str(refused.value)


def test_an_earlier_output_is_refused_before_any_work(place):
    write_parts(place.output(), PAIRS)
    assert "overwrite=True" in refusal(place.output())
    assert place.tree() == ["out/_SUCCESS", "out/part-r-00000"]


@pytest.mark.parametrize(
    ("name", "data"),
    [("notes.txt", b"mine"), (".hidden", b""), ("_SUCCESS", b""), ("_SUCCESS", b'{"files": []}')],
)
def test_a_folder_without_our_manifest_is_never_overwritten(place, name, data):
    place.put(f"out/{name}", data)
    assert "never overwritten" in refusal(place.output(overwrite=True))
    assert place.tree() == [f"out/{name}"]


def test_a_file_is_not_an_output(place):
    place.put("out", b"mine")
    assert "is a file" in refusal(place.output(overwrite=True))
    assert place.tree() == ["out"]


def test_files_that_arrive_while_the_job_runs_are_not_replaced(place):
    with claimed(place.output(overwrite=True)) as run:
        place.put("out/notes.txt", b"mine")
        with pytest.raises(OutputError, match="never overwritten"):
            run.commit(run.attempt(PAIRS))
    assert place.tree() == ["out/notes.txt"]


@on("local", "hdfs")
def test_an_empty_folder_is_a_new_output(place):
    folder = place / "out"
    folder.fs.makedirs(folder.path)
    write_parts(place.output(), PAIRS)
    assert place.tree() == ["out/_SUCCESS", "out/part-r-00000"]


@pytest.mark.parametrize(
    "output", ["d", "d/", "./d", "d/../d", "link", "{cwd}/d", "{cwd}//d", "file://{cwd}/d", "~/d"]
)
@pytest.mark.parametrize("given", ["d/part-r-00000", "link/part-r-00000", "alias.txt", "d", "link"])
def test_a_folder_that_holds_an_input_is_refused_in_any_spelling(
    tmp_path, monkeypatch, given, output
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    write_parts(TextOutputFormat("d"), PAIRS)
    os.symlink("d", "link")
    os.symlink("d/part-r-00000", "alias.txt")

    replacing = TextOutputFormat(output.format(cwd=tmp_path), overwrite=True)
    assert "holds the input" in refusal(replacing, [locate(given)])
    assert sorted(os.listdir()) == ["alias.txt", "d", "link"]
    assert (tmp_path / "d/part-r-00000").read_text() == "a\t1\n"


@on("s3", "hdfs")
def test_an_input_is_recognised_under_another_name_for_its_server(place):
    [url] = write_parts(place.output(), PAIRS)
    options = {k: v.replace("127.0.0.1", "localhost") for k, v in place.storage_options.items()}
    same = locate(url.replace("127.0.0.1", "localhost").replace("s3:", "s3a:"), options)

    assert "holds the input" in refusal(place.output("out/", overwrite=True), [same])
    assert place.lines() == ["a\t1"]


WRAPPERS = [
    "dir://{name}::{root}",
    "simplecache::{root}/{name}",
    "filecache::{root}/{name}",
    "blockcache::{root}/{name}",
    "simplecache::dir://{name}::{root}",
]


def wrapped(place, wrapper, name):
    """A URL and its storage options."""
    root = f"file://{place.url}" if place.kind == "local" else place.url
    return wrapper.format(root=root, name=name), {"s3": place.storage_options}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_output_through_a_wrapper_is_committed_to_the_store_below(place, wrapper):
    url, options = wrapped(place, wrapper, "out")
    output = TextOutputFormat(url, storage_options=options, overwrite=True, partition_by="k")
    write_parts(output, [("old", 0)])

    assert write_parts(output, PAIRS) == [f"{place.url}/out/k=a/part-r-00000"]
    assert place.tree() == ["out/_SUCCESS", "out/k=a/part-r-00000"]
    assert place.lines() == ["a\t1"]


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_wrapper_does_not_hide_that_the_output_holds_an_input(place, wrapper):
    [part] = write_parts(place.output(), PAIRS)
    given = locate(*wrapped(place, wrapper, "out/part-r-00000"))
    url, options = wrapped(place, wrapper, "out")
    output = TextOutputFormat(url, storage_options=options, overwrite=True)

    assert "holds the input" in refusal(place.output(overwrite=True), [given])
    assert "holds the input" in refusal(output, [locate(part, place.storage_options)])
    assert place.lines() == ["a\t1"]


@pytest.mark.parametrize("chain", ["{}", "file://{}", "simplecache::file://{}"])
def test_an_archive_in_the_output_is_an_input_if_its_member_is(tmp_path, chain):
    write_parts(TextOutputFormat(tmp_path / "out"), PAIRS)
    with zipfile.ZipFile(tmp_path / "out/in.zip", "w") as archive:
        archive.writestr("in.txt", "mine")
    member = locate(f"zip://in.txt::{chain.format(tmp_path)}/out/in.zip")

    replacing = TextOutputFormat(tmp_path / "out", overwrite=True)
    assert "holds the input" in refusal(replacing, [member])


def test_an_unfinished_commit_is_seen_through_a_wrapper(tmp_path):
    (tmp_path / ".out.mr-dask/replaced").mkdir(parents=True)
    with pytest.raises(InputError, match="incomplete commit"):
        values_of(TextInputFormat(f"dir://out::file://{tmp_path}"))


@pytest.mark.parametrize("url", ["zip://out::{folder}/in.zip", "http://127.0.0.1:{port}/out"])
def test_a_filesystem_that_cannot_commit_is_refused_before_any_work(tmp_path, url):
    zipfile.ZipFile(tmp_path / "in.zip", "w").close()
    output = TextOutputFormat(url.format(folder=tmp_path, port=free_port()))
    assert "cannot be committed on a filesystem of this kind" in refusal(output)


def test_an_input_in_a_folder_of_a_similar_name_is_no_obstacle(place):
    place.put("out2/in.txt", b"x")
    write_parts(place.output(), [])
    with claimed(place.output(overwrite=True), [place / "out2/in.txt"]) as run:
        run.commit(run.attempt(PAIRS))
    assert place.lines() == ["a\t1"]


def test_a_link_to_the_output_stays_a_link(tmp_path):
    write_parts(TextOutputFormat(tmp_path / "real"), [])
    (tmp_path / "link").symlink_to("real")
    write_parts(TextOutputFormat(tmp_path / "link", overwrite=True), PAIRS)

    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real/part-r-00000").read_text() == "a\t1\n"


def test_a_relative_path_is_fixed_when_the_format_is_made(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output = TextOutputFormat("out")
    monkeypatch.chdir(tmp_path.parent)
    assert write_parts(output, PAIRS) == [f"{tmp_path}/out/part-r-00000"]


def test_the_current_folder_is_not_swapped_from_under_the_user(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "a new folder inside it" in refusal(TextOutputFormat("."))


def test_a_path_through_a_file_is_explained(tmp_path):
    (tmp_path / "file").touch()
    assert "Not a directory" in refusal(TextOutputFormat(tmp_path / "file/out"))


@pytest.mark.parametrize("path", ["", None, 3, ["a", "b"], b"out"])
def test_an_output_must_be_one_path(path):
    with pytest.raises(UsageError, match="one folder"):
        TextOutputFormat(path)


def test_a_misspelt_bucket_is_not_created(s3):
    message = refusal(TextOutputFormat("s3://misspelt/out", storage_options=s3.storage_options))
    assert "bucket does not exist" in message
    assert s3.fs.ls("") == ["tests"]


@on("s3")
def test_credentials_are_in_nothing_that_is_stored_or_shown(place):
    with claimed(place.output()) as run:
        receipt = run.attempt(PAIRS)
        seen = [repr(run.output), repr(receipt), *map(place.get, place.tree())]
        seen += [run.commit(receipt), place.get("out/_SUCCESS")]
    wrong = place.storage_options | {"secret": f"{SECRET}-wrong"}
    seen.append(refusal(TextOutputFormat(f"{place.url}/other", storage_options=wrong)))

    assert SECRET not in str(seen)
    assert KEY not in str(seen)


@pytest.mark.parametrize(
    ("user", "options"), [("me:hunter2@", {}), ("", {"token": "hunter2"})], ids=["url", "token"]
)
def test_a_server_that_is_down_is_named_without_its_credentials(user, options):
    address = f"127.0.0.1:{free_port()}"
    output = TextOutputFormat(f"webhdfs://{user}{address}/out", storage_options=options)
    message = refusal(output)
    assert message.startswith(f"webhdfs://{address}/out: cannot claim")
    assert "hunter2" not in message + repr(output) + output.path


def test_text_is_not_taken_for_leave_to_overwrite():
    with pytest.raises(UsageError, match="overwrite cannot be 'no'"):
        TextOutputFormat("out", overwrite="no")
