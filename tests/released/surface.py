"""What a program or a script can rely on, as flat facts, found through public names alone."""

import dataclasses
import inspect
import json
import tempfile
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer
from distributed import Client

import mr_dask
import mr_dask.formats
import mr_dask.testing
from mr_dask.cli.main import app

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (mr_dask, mr_dask.formats, mr_dask.testing)
    for name in module.__all__
}
CLASSES = {name: item for name, item in PUBLIC.items() if isinstance(item, type)}


def broken(recorded, present):
    """The facts that no longer hold. More may be offered than before, and less required."""

    def holds(fact):
        if fact.endswith(" requires"):
            return fact in present and set(present[fact]) <= set(recorded[fact])
        return fact in present and present[fact] == recorded[fact]

    return [
        f"{fact}: was {was!r}, is {present.get(fact, 'gone')!r}"
        for fact, was in recorded.items()
        if not holds(fact)
    ]


def signatures():
    for name, item in PUBLIC.items():
        yield from _class(name, item) if name in CLASSES else _call(name, _parameters(item))


def _class(name, cls):
    yield f"{name} is a class", True
    yield f"a subclass of {name} requires", sorted(getattr(cls, "__abstractmethods__", ()))
    for base in cls.__mro__[1:-1]:
        if base in CLASSES.values() or base.__module__ == "builtins":
            yield f"{name} is a {base.__name__}", True
    if dataclasses.is_dataclass(cls):
        yield f"{name} is a dataclass", True
    # Only Job.submit makes a RunningJob.
    if inspect.isfunction(cls.__init__) and cls is not mr_dask.RunningJob:
        yield from _call(name, _constructor_parameters(cls))
    elif cls.__init__ is object.__init__:
        yield from _call(name, [])
    for member in _members(cls):
        yield f"{name} has {member}", True
        if inspect.isfunction(method := getattr(cls, member, None)):
            yield from _call(f"{name}.{member}", _parameters(method))


def _members(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("mr_dask")]
    names = {name for base in ours for name in vars(base)}
    names.update(getattr(cls, "__dataclass_fields__", ()))
    protocols = {"__call__", "__iter__"}
    return sorted(name for name in names if name in protocols or not name.startswith("_"))


def _parameters(function):
    found = inspect.signature(function).parameters.values()
    return [one for one in found if one.name != "self" and not one.name.startswith("_")]


def _constructor_parameters(cls):
    """With the keywords that `**options` hands on to the base classes."""
    own, *inherited = (_parameters(b.__init__) for b in cls.__mro__ if "__init__" in vars(b))
    while own and own[-1].kind is own[-1].VAR_KEYWORD:
        own.pop()
        names = {one.name for one in own}
        own += [p for p in inherited.pop(0) if p.kind >= p.KEYWORD_ONLY and p.name not in names]
    return own


def _call(name, parameters):
    named = [one for one in parameters if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    yield f"{name}() requires", [one.name for one in named if one.default is one.empty]
    for place, one in enumerate(parameters):
        if one.kind <= one.VAR_POSITIONAL:
            yield f"{name}() argument {place}", one.name if one in named else "*"
        if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY):
            yield f"{name}() takes {one.name}", True
        if one.default is not one.empty:
            yield f"{name}() default of {one.name}", repr(one.default)


def flags():
    group = typer.main.get_command(app)
    for name, command in {"mr-dask": group, **group.commands}.items():
        yield f"{name} requires", [one.opts[0] for one in command.params if one.required]
        hints = {one.name: one.annotation for one in _parameters(command.callback)}
        arguments = [one for one in command.params if one.param_type_name == "argument"]
        for place, one in enumerate(arguments):
            yield f"{name} argument {place} takes", one.nargs
        for one in (one for one in command.params if one not in arguments):
            for flag in (*one.opts, *one.secondary_opts):
                yield f"{name} {flag} takes", 0 if one.is_flag else one.nargs
                yield f"{name} {flag} default", repr(one.default)
                if one.multiple:
                    yield f"{name} {flag} repeats", True
                for choice in _choices(hints.get(one.name)):
                    yield f"{name} {flag} may be {choice}", True


def _choices(hint):
    """From the annotation, since Typer's versions keep them in different places."""
    parts = get_args(hint)
    return parts if get_origin(hint) is Literal else [c for part in parts for c in _choices(part)]


def run_and_sweep():
    """The attributes of what a run and a sweep return, and the text of their documents."""
    with (
        tempfile.TemporaryDirectory() as name,
        Client(n_workers=1, threads_per_worker=1, dashboard_address=None) as client,
    ):
        folder = Path(name)
        (folder / "numbers.txt").write_text("1\ntwo\n" + "3\n" * 4_000)
        numbers = mr_dask.formats.TextInputFormat(folder / "numbers.txt", block_size="4KiB")
        job = mr_dask.Job(
            numbers, lambda _, line: [(int(line), 1)], mr_dask.Sum(), name="n", max_bad_records=1
        )
        running = job.submit(client)
        result = running.wait_for_completion()
        result.write_report(folder / "report.html")
        swept = mr_dask.sweep(
            job, ["2KiB", "4KiB"], scheduler=client, repeats=1, report=folder, progress=False
        )
        (folder / "plan.json").write_text(job.plan(2).to_json())
        documents = {
            file: (folder / file).read_text().replace(name, "/data")
            for file in ("plan.json", "sweep.json", "report.html")
        }
    return dict(_attributes(running, result, swept, json.loads(documents["sweep.json"]))), documents


def _attributes(running, result, swept, document):
    for name, item in {
        "a task attempt": result.tasks[0],
        "a bad record": result.bad_records[0],
        "progress": running.progress,
        "a stage's progress": running.progress.stages[0],
    }.items():
        yield from ((f"{name} has {member}", True) for member in _members(type(item)))
    # Of a sweep's parts, the manual promises the fields of sweep.json.
    for name, item, fields in [
        ("a sweep's run", swept.runs[0], document["runs"][0]),
        ("a recommendation", swept.recommendation, document["recommendation"]),
        ("a prediction", swept.predictions[0], document["predictions"][0]),
        ("a check", swept.checks[0], document["checks"][0]),
    ]:
        yield from ((f"{name} has {field}", hasattr(item, field)) for field in fields)
    yield from ((f"the counter {name}", True) for name in sorted(result.counters))
