import enum
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cloudpickle
import pytest

from mr_dask.core.script_classes import ScriptClasses
from mr_dask.tasks.shipping.pickling import pack, unpack


def a_class():
    class Scale:
        factor = 1

    return Scale, Scale()


def an_enum():
    class Colour(enum.Enum):
        RED = 1

    Colour.factor = 1
    return Colour, Colour.RED


either_kind = pytest.mark.parametrize("define", [a_class, an_enum])


@either_kind
def test_each_run_has_the_class_as_it_was_packed_and_the_original_is_untouched(define):
    original, _ = define()
    packed = []
    for original.factor in (1, 2):
        packed.append(pack(original)[0])
    original.factor = 3
    copies = [unpack(each)[0] for each in packed]
    assert [each.factor for each in (*copies, original)] == [1, 2, 3]


def test_a_method_keeps_the_variables_of_its_own_run():
    class Scale:
        def apply(self):
            return factor

    factor = 1
    first, _ = unpack(pack(Scale())[0])
    factor = 2
    second, _ = unpack(pack(Scale())[0])
    factor = 3
    assert [first.apply(), second.apply(), Scale().apply()] == [1, 2, 3]


@either_kind
def test_a_record_is_of_the_runs_class_and_leaves_it_as_it_is(define):
    original, instance = define()
    record = cloudpickle.dumps(instance)
    original.factor = 2
    copy, code = unpack(pack(original)[0])
    assert type(code.classes.loads(record)) is copy is not original
    assert copy.factor == 2


@either_kind
def test_what_a_run_pickles_comes_back_as_the_original_class(define):
    original, instance = define()
    copy, _ = unpack(pack(instance)[0])
    original.factor = 2
    assert type(ScriptClasses().loads(cloudpickle.dumps(copy))) is original
    assert original.factor == 2


def test_a_class_that_the_job_does_not_name_is_one_class_within_a_run():
    @dataclass
    class Point:
        x: int

    _, code = unpack(pack(None)[0])
    assert code.loads(code.dumps(Point(1))) == code.classes.loads(cloudpickle.dumps(Point(1)))


def test_plain_pickle_finds_the_runs_class_where_there_is_no_original():
    original, instance = a_class()
    known_as = cloudpickle.cloudpickle._get_or_create_tracker_id(original).encode()
    job, record = (
        pickled.replace(known_as, known_as[::-1])
        for pickled in (pack(original)[0], cloudpickle.dumps(instance))
    )
    copy, _ = unpack(job)
    assert type(pickle.loads(record)) is copy


def test_two_threads_that_meet_a_class_at_once_agree_on_it():
    met = threading.Barrier(2)
    loads = []

    class Meeting(ScriptClasses):
        def _adopt(self, made):
            loads.append(made)
            met.wait(10)
            return super()._adopt(made)

    record, classes = cloudpickle.dumps(a_class()[1]), Meeting(of_one_run=True)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(classes.loads, [record, record])
    assert len(loads) == 2
    assert type(first) is type(second)
