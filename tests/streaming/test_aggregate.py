import pytest

AGGREGATE = "-mapper cat -reducer aggregate"
CASES = {
    "LongValueSum:sum": (["1", "-3", "+9"], "7"),
    "longvaluemax:a:b": (["9", "10"], "10"),
    "LongValueMin:min": (["9", "10"], "9"),
    "DoubleValueSum:plain": (["1", "2.5"], "3.5"),
    "DoubleValueSum:large": (["5e6", "5e6"], "1.0E7"),
    "DoubleValueSum:small": (["-0.000125"], "-1.25E-4"),
    "DoubleValueSum:endless": (["Infinity", "1"], "Infinity"),
    "StringValueMax:text": (["9", "10"], "9"),
    "StringValueMin:utf16": (["\uff21", "\U0001f600"], "\U0001f600"),
    "UniqValueCount:uniq": (["x", "y", "x", "y\tz"], "3"),
    "ValueHistogram:counts": (["x", "y\t3", "x", "y\t3"], "2\t2\t6\t6\t4.0\t2.0"),
}


@pytest.mark.parametrize(
    "options",
    [
        "-combiner false",
        "--max-split-size 60B",
        "-D mapred.output.key.comparator.class=KeyFieldBasedComparator "
        "-D mapred.text.key.comparator.options=-k1",
    ],
)
def test_each_aggregator_reports_as_hadoops_does(parts, options):
    data = "".join(f"{key}\t{value}\n" for key, (values, _) in CASES.items() for value in values)
    [part] = parts(f"{AGGREGATE} {options}", data.encode())
    assert part.decode().splitlines() == [
        f"{key.partition(':')[2]}\t{CASES[key][1]}" for key in sorted(CASES)
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"word\t1", "names no aggregator"),
        (b"Sum:word\t1", "names no aggregator"),
        (b"LongValueSum:word\t1.5", "needs numbers for the key b'LongValueSum:word'"),
    ],
)
def test_a_bad_line_fails_the_job_and_names_its_key(streaming, line, message):
    outcome = streaming(AGGREGATE, line)
    assert outcome.code != 0
    assert message in outcome.err
