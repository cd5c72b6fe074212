import gzip
import lzma

from support.pages import MARKUP, Page, as_a_browser_sees

from mr_dask import FileInputFormat, FileStatus, Job, Mapper
from mr_dask.core.sizes import GIB, KIB, MIB
from mr_dask.formats import CombineFileInputFormat, IterableInputFormat, TextInputFormat
from mr_dask.protocol.hypothetical import plan_hypothetical
from mr_dask.views.plan import plan_text


class Listed(FileInputFormat):
    def __init__(self, lengths, **options):
        super().__init__("unused", **options)
        self.lengths = lengths

    def list_files(self):
        return [FileStatus(f"/data/{name}", length) for name, length in self.lengths.items()]

    def block_locations(self, file):
        return ()

    def create_record_reader(self, split, context):
        return ()


def plan_of(input_format, cores=4, **options):
    return Job(input_format, **options).plan(cores)


def prose(plan):
    return " ".join(plan_text(plan).split())


def drawn(plan, name):
    lines = plan_text(plan).splitlines()
    return [line.removeprefix(f"  {name}  ") for line in lines if line.startswith(f"  {name}  ")]


def test_splits_are_drawn_to_scale_under_their_blocks():
    plan = plan_hypothetical("700MiB", block_size="400MiB", max_split_size="200MiB")
    ((blocks,), (splits,)) = drawn(plan, "blocks"), drawn(plan, "splits")
    assert [len(piece) + 1 for piece in blocks.split("]")[:-1]] == [40, 30]
    assert [len(piece) + 1 for piece in splits.split("]")[:-1]] == [20, 20, 20, 10]
    assert "node2" in blocks
    assert "4 splits, 2 waves on 3 cores, 0 B off-host" in plan_text(plan)
    assert "The split size is 200 MiB: max_split_size" in plan_text(plan)


def test_files_share_one_scale():
    plan = plan_of(Listed({"small": 50 * MIB, "large": 100 * MIB}))
    assert list(map(len, drawn(plan, "splits"))) == [70, 35]


def test_too_many_splits_to_draw_are_counted():
    (splits,) = drawn(plan_of(Listed({"huge": 100 * GIB})), "splits")
    assert "| 800 splits of 128 MiB |" in splits


def test_a_long_last_split_is_explained():
    assert "at most 1.1 times" in prose(plan_of(Listed({"a": 140 * MIB})))
    assert "at most 1.1 times" not in prose(plan_of(Listed({"a": 150 * MIB})))


def test_too_few_splits_need_no_setting_where_maps_will_be_divided():
    text = prose(plan_of(Listed({"a": 300 * MIB}), 8))
    assert "running maps will be divided" in text
    assert "--max-split-size" not in text


def test_idle_cores_beside_whole_maps_get_the_reason_and_a_remedy_that_works():
    class Numbering(Mapper):
        def map(self, key, value):
            return ()

    files = {"a": 300 * MIB}
    text = prose(plan_of(Listed(files), 8, mapper=Numbering()))
    for said in ("5 of 8 would get no", "class Numbering", "--max-split-size auto", "--divide"):
        assert said in text
    assert "idle" not in prose(plan_of(Listed(files, max_split_size="auto"), 8, mapper=Numbering()))
    assert "will be divided" in prose(plan_of(Listed(files), 8, mapper=Numbering(), divide=True))


def test_a_file_that_cannot_split_is_named_with_the_reason(tmp_path):
    (tmp_path / "a.xz").write_bytes(lzma.compress(b"line\n" * 1000))
    text = prose(plan_of(TextInputFormat(tmp_path, block_size=10)))
    assert "a.xz stays whole: xz can only be read from the start" in text
    assert "Store a.xz as several files" in text


def test_the_splits_of_a_gzip_file_are_marked_as_estimates(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"line\n" * 800_000))
    text = prose(plan_of(TextInputFormat(tmp_path, block_size="1MiB")))
    assert "~1 MiB" in text
    assert "marks an estimate" in text


def test_splits_that_cross_blocks_are_pointed_out():
    assert "cross blocks" in prose(plan_hypothetical("1GiB", min_split_size="200MiB"))
    assert "cross blocks" not in prose(plan_hypothetical("1GiB"))


def test_a_hundred_thousand_files_fit_on_a_screen_or_two():
    plan = plan_of(Listed({f"{number}.log": KIB + number for number in range(100_000)}))
    text = plan_text(plan)
    assert len(text.splitlines()) < 50
    assert max(map(len, text.splitlines())) <= 80
    assert "100,000 files" in text
    assert "(--combine)" in text
    assert len(plan._repr_html_()) < 12_000


def test_combined_files_need_no_advice():
    files = Listed({f"{number}.log": KIB for number in range(1000)})
    text = prose(plan_of(CombineFileInputFormat(files)))
    assert "1,000 files" in text
    assert "Small files share splits" in text
    assert "--combine" not in text


def test_plans_without_files_or_bytes_can_be_shown():
    assert "3 splits" in str(plan_of(IterableInputFormat([(1, 2)] * 9, num_splits=3)))
    for lengths in ({}, {"empty": 0}):
        assert "0 B" in str(plan_of(Listed(lengths)))
        assert "0 B" in plan_of(Listed(lengths))._repr_html_()


def test_a_file_name_cannot_steer_the_terminal():
    text = str(plan_of(Listed({"a\x1b[2J\nb[red]": MIB})))
    assert "\x1b" not in text
    assert r"a\x1b[2J\nb[red]" in text


def test_markup_in_a_file_name_stays_text_in_a_browser(tmp_path):
    html = plan_of(Listed({MARKUP: 300 * MIB}))._repr_html_()
    (tmp_path / "plan.html").write_text(html, encoding="utf-8")
    page = Page(as_a_browser_sees(tmp_path / "plan.html"))
    assert not page.tags & {"script", "img"}
    assert MARKUP in page.text
    assert "44 MiB" in page.text


def test_files_in_unrelated_folders_keep_their_whole_paths():
    files = Listed({})
    files.list_files = lambda: [FileStatus("/logs/a", 5), FileStatus("/old/logs/b", 5)]
    assert "5 B /logs/a 1 5 B /old/logs/b" in prose(plan_of(files))
