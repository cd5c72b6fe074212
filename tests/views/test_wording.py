import pytest

from mr_dask.views.wording import common_folder, format_seconds, one_line, printable, wrapped


def test_what_would_steer_a_terminal_is_spelled_out():
    assert printable("a\x1b[2J\r\x9b\u202e\udcff") == r"a\x1b[2J\r\x9b\u202e\udcff"
    assert printable("é\t漢\n") == "é\t漢\n"


def test_a_shortened_line_keeps_both_ends():
    assert one_line("abcdefghijklmnop\nz", 9) == r"abc…op\nz"


@pytest.mark.parametrize(
    ("seconds", "text"), [(0.04, "40 ms"), (2.5, "2.5 s"), (200, "3 min 20 s"), (3900, "1 h 5 min")]
)
def test_durations_use_the_unit_that_suits_them(seconds, text):
    assert format_seconds(seconds) == text


def test_the_common_folder_ends_at_a_slash():
    assert common_folder(["s3://b/logs/a1", "s3://b/logs/a2"]) == "s3://b/logs/"
    assert common_folder(["/d/a/x", "/d/ab/x", "/d/a/y"]) == "/d/"
    assert common_folder(["/d/x", "s3://b/x"]) == common_folder(["x"]) == common_folder([]) == ""


def test_a_paragraph_does_not_break_between_a_number_and_its_unit():
    assert wrapped("x" * 76 + " 64 KiB took 2 s") == "x" * 76 + "\n64 KiB took 2 s"
