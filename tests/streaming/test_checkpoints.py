import shutil
from pathlib import Path

import pytest


@pytest.fixture
def again(streaming):
    """Runs a line over the same input, and gives its output and the summary's line on reuse."""
    Path("words").write_text("b\na\n")

    def run(line):
        shutil.rmtree("out", ignore_errors=True)
        outcome = streaming(f"{line} --checkpoint kept", source="-input words")
        assert outcome.code == 0, outcome.err
        reused = outcome.err.split("Reused")[1].splitlines()[0].strip()
        return "".join(part.read_text() for part in Path("out").glob("part-*")).split(), reused

    return run


def script(path, line):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(f"#!/bin/sh\n{line}\n")
    Path(path).chmod(0o755)


def test_commands_are_reused_until_their_words_or_shipped_files_change(again):
    script("map.sh", "tr a x")
    line = "-file map.sh -mapper ./map.sh -reducer"
    again(f"{line} cat")
    assert again(f"{line} cat") == (["b", "x"], "1 map and 1 reducer")
    reason = "1 map and 0 reducers; the rest ran, as the reducer changed"
    assert again(f"{line} 'sort -r'") == (["x", "b"], reason)
    script("map.sh", "tr a y")
    assert again(f"{line} 'sort -r'")[0] == ["y", "b"]


@pytest.mark.parametrize(
    "line",
    [
        "-mapper {0}/tool",
        "-mapper 'sh {0}/tool'",
        "-mapper \"sh -c 'cd {0} && ./tool'\"",
        "-mapper \"sh -c '$HOME_OF/tool'\" -cmdenv HOME_OF={0}",
        "-mapper tool",
        "-mapper \"sh -c 'cat|tool'\"",
    ],
)
def test_an_edit_to_a_script_that_is_not_shipped_gives_the_fresh_answer(again, monkeypatch, line):
    monkeypatch.setenv("PATH", str(folder := Path("bin").resolve()), prepend=":")
    for letter in "xy":
        script(folder / "tool", f"tr a {letter}")
        assert again(line.format(folder))[0] == ["b", letter]
