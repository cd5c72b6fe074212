"""Which of a run's tasks the checkpoint has, and when a finished one is entered there.

A task's *key* is a digest of all that it depends on. After a shuffle that includes the key and the
output's digest of every map, so a change to anything reaches every task that follows from it. An
*entry* lists the stored pieces of one task under its key, once all of them have won.

A task that is found still has an attempt, which restores its output. Only a shuffle whose readers
are all found is left in the checkpoint, as if it had been made and then dropped.
"""

import logging
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from mr_dask.core.errors import MapReduceError, OutputError
from mr_dask.driver.checkpoint.cuts import plan_as_before
from mr_dask.driver.checkpoint.folder import CheckpointFolder
from mr_dask.driver.checkpoint.reasons import UNFINISHED, Changes, describe_stage
from mr_dask.driver.graph import TaskGraph
from mr_dask.driver.tracker.events import Event, Report
from mr_dask.driver.tracker.state import AttemptState, StageState, TaskState
from mr_dask.driver.tracker.transitions import Transitions
from mr_dask.formats.csv.output import CsvOutputFormat
from mr_dask.protocol.checkpoint import Checkpoint
from mr_dask.protocol.file_split import file_splits
from mr_dask.protocol.input import InputFormat, input_locations
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.split import InputSplit
from mr_dask.storage.location import Location
from mr_dask.tasks.checkpoint.fingerprints import digest_text, split_identity
from mr_dask.tasks.checkpoint.piece import Piece
from mr_dask.tasks.checkpoint.restoring import tally
from mr_dask.tasks.checkpoint.storing import can_be_stored, file_format_of, routing_digest
from mr_dask.tasks.messages import Assignment, MissingInput, Outcome
from mr_dask.tasks.program import Program
from mr_dask.tasks.shipping.pickling import SharedCode
from mr_dask.tasks.shipping.run_spec import RunSpec
from mr_dask.tasks.sinks import SampleSink
from mr_dask.tasks.sources import ShuffleSource, SplitSource
from mr_dask.tasks.spec import SplitRange

logger = logging.getLogger(__name__)


class Reuse:
    """The driver calls its public methods in the order in which they stand here."""

    def __init__(
        self, checkpoint: Checkpoint, spec: RunSpec, program: Program, code: SharedCode
    ) -> None:
        self.folder = CheckpointFolder(checkpoint._locate(), spec.run_id, spec.settings.lease)
        # Why tasks were run, each once, in the order in which they came up.
        self.reasons: dict[str, None] = {}
        self._program, self._code = program, code
        self._run_id, self._fingerprints = spec.run_id, spec.fingerprints
        self._digests = [spec.run_id if each.doubt else each.digest for each in spec.fingerprints]
        self._keys_of_plan: set[str] = set()
        self._changes: list[Changes] = []
        # For each stage that reads splits, what tells each of its tasks from the others.
        self._identities: dict[StageState, list[str | None]] = {}
        self._shuffle_digests: dict[tuple[int, int], str] = {}
        # By serial: each attempt's key, and what it was to restore.
        self._keys: dict[int, str] = {}
        self._restoring: dict[int, tuple[TaskState, Sequence[Piece]]] = {}
        self._damaged: set[str] = set()
        self._needs: dict[StageState, Sequence[StageState]] = {}

    def open(self) -> None:
        for output in self._program.outputs.values():
            if find_folder := getattr(output, "_run_folder", None):
                self._check_apart("output", [find_folder(self._run_id).output])
        for input_format in self._program.formats:
            self._check_apart("input", input_locations(input_format))
        self.folder.open()

    def plan(
        self, input_format: InputFormat[Any, Any], context: PlanContext
    ) -> Sequence[InputSplit]:
        # Cuts are kept only for as long as the tasks that were made with them can be.
        digests = [
            digest
            for stage, digest in zip(self._program.stages, self._digests, strict=True)
            if isinstance(stage.source, SplitSource) and stage.source.format is input_format
        ]
        place = list(map(id, self._program.formats)).index(id(input_format))
        key = f"cuts-{place}-{digest_text(digests)}"
        splits, cuts = plan_as_before(input_format, context, self.folder.records.get(key, {}))
        self._check_apart("input", [each.file._location for each in file_splits(splits)])
        self._note(key, cuts)
        return splits

    def begin(self, graph: TaskGraph, transitions: Transitions) -> None:
        """Before any task: leave in the checkpoint the shuffles that nothing has to read."""
        self._graph = graph
        for state in graph.stages:
            self._compare(state)
        found: dict[StageState, list[tuple[str, Sequence[Piece]]]] = {}
        for state in graph.stages:
            if entries := self._find_all(state, found):
                found[state] = entries
        # A stage that also writes an output must run, and does only if the later ones wait for it.
        needed: set[StageState] = set()
        for stage, state in zip(self._program.stages, graph.stages, strict=True):
            if len(stage.sinks) > 1 or needed.intersection(state.needs):
                needed.add(state)
        for state, entries in found.items():
            is_plain = needed.isdisjoint(
                graph.writers_of(self._program.stages[state.number].sink.job)
            )
            if state.shuffles and is_plain and all(each in found for each in state.consumers):
                self._leave_stored(state, found, transitions)
                for task, (key, _) in zip(state.tasks, entries, strict=True):
                    assert task.winner
                    self._keys[task.winner.serial] = key

    def assign(self, attempt: AttemptState) -> Assignment:
        task, assignment = attempt.task, self._graph.assign(attempt)
        if not can_be_stored(self._program.stages[task.stage.number]):
            self.reasons["the output is not files"] = None
            return assignment
        self._keys[attempt.serial] = key = self._key(task, self._digest_of_shuffle)
        if pieces := self._stored_for(task, key):
            self._restoring[attempt.serial] = task, pieces
        elif task.spec.is_first_piece and not task.failures:
            self.reasons.update(dict.fromkeys(self._why_not_found(task, key)))
        return replace(assignment, checkpoint=self.folder.location, stored=pieces)

    def hear(self, event: Event) -> None:
        """Before the tracker does."""
        for outcome in event.outcomes if isinstance(event, Report) else ():
            task, pieces = self._restoring.get(outcome.serial, (None, ()))
            if isinstance(outcome.problem, MissingInput):
                # Map output can be damaged before it is stored, which only a reducer finds out.
                if not task:
                    _, pieces = self._restoring.get(outcome.problem.serial or 0, (None, ()))
                self._damaged.update(piece.name for piece in pieces)
                # The task has to run after all, and so needs its input.
                for state, needs in self._needs.items() if pieces else ():
                    state.needs = needs
            elif task and not outcome.problem:
                outcome.stored = pieces
                if task.winner and task.winner.outcome:
                    outcome.seams = task.winner.outcome.seams

    def enter(self, task: TaskState) -> None:
        """After an attempt at it has won."""
        self.folder.check()
        tasks = task.division.pieces if task.division else [task]
        keys = set(map(self._key_of_winner, tasks))
        if len(keys) == 1 and (key := keys.pop()):
            pieces = [piece for each in tasks for piece in _stored_by(each)]
            if [each.name for each in pieces] != [each.name for each in self._entry(key)]:
                size = sum(each.size for each in tasks)
                self.folder.add({"key": key, "size": size, "pieces": list(map(vars, pieces))})

    def tidy(self) -> None:
        """After the commit, when no failure may hide that the job has succeeded."""
        tasks = (task for state in self._graph.stages for task in state.tasks)
        keys = set(filter(None, map(self._key_of_winner, tasks)))
        try:
            self.folder.keep_only(self._keys_of_plan | keys)
        except MapReduceError as error:
            logger.warning("%s", error)

    def _check_apart(self, role: str, places: Sequence[Location]) -> None:
        folder = self.folder.location
        for place in places:
            shorter, longer = sorted((f"{folder.path}/", f"{place.path}/"), key=len)
            # A listing passes over hidden folders.
            is_hidden = role == "input" and re.search("/[._]", folder.path[len(place.path) :])
            if place.protocols == folder.protocols and longer.startswith(shorter) and not is_hidden:
                raise OutputError(
                    f"The checkpoint {folder.url} and the {role} {place.url} lie one in the "
                    "other.\nGive the checkpoint a folder of its own."
                )

    def _note(self, key: str, fields: dict[str, Any]) -> None:
        self._keys_of_plan.add(key)
        if self.folder.records.get(key) != (record := {"key": key, **fields}):
            self.folder.add(record)

    def _compare(self, state: StageState) -> None:
        inputs = list(map(_splits_of, state.tasks))
        now = describe_stage(self._fingerprints[state.number], inputs)
        self._changes.append(Changes(self.folder.records.get(key := f"stage-{state.number}"), now))
        self._note(key, now)
        if isinstance(self._program.stages[state.number].source, SplitSource):
            self._identities[state] = _identities_of(inputs)

    def _key(self, task: TaskState, digest_of_shuffle: Callable[[int], str]) -> str:
        state, part = task.stage, task.spec.part
        stage = self._program.stages[state.number]
        if isinstance(stage.source, ShuffleSource):
            reads: Any = digest_of_shuffle(stage.source.job), part
        else:
            reads = self._identities[state][part] or (self._run_id, part)
        sample = (
            self._graph.sample_size(stage.sink.job) if isinstance(stage.sink, SampleSink) else 0
        )
        # The first part's first row fixes the columns, so that part is written by other rules.
        is_csv = any(isinstance(file_format_of(sink), CsvOutputFormat) for sink in stage.sinks)
        firsts = is_csv and [number == 0 for number in self._graph.numbers(task)]
        return digest_text((state.number, self._digests[state.number], reads, sample, firsts))

    def _key_of_winner(self, task: TaskState) -> str | None:
        return self._keys.get(task.winner.serial) if task.winner else None

    def _digest_of_shuffle(self, job: int) -> str:
        """Of the winners' output, which is what an attempt that is launched now will read."""
        writers = self._graph.writers_of(job)
        if (moment := (job, sum(len(each.moves) for each in writers))) not in self._shuffle_digests:
            outputs = [
                (self._key_of_winner(task) or self._run_id, _stored_by(task))
                for state in writers
                for task in state.by_rank()
            ]
            self._shuffle_digests[moment] = self._digest_of_outputs(job, outputs)
        return self._shuffle_digests[moment]

    def _digest_of_outputs(self, job: int, outputs: Sequence[tuple[str, Sequence[Piece]]]) -> str:
        # Output that is in doubt may have the same bytes another day, and mean something else.
        digests = [
            (key, digest)
            for key, pieces in outputs
            for digest in [each.name if each.doubt else each.digest for each in pieces] or [""]
        ]
        return digest_text((routing_digest(self._graph.routing(job)), digests))

    def _entry(self, key: str) -> list[Piece]:
        return [Piece(**fields) for fields in self.folder.records.get(key, {}).get("pieces", ())]

    def _stored_for(self, task: TaskState, key: str) -> Sequence[Piece]:
        if not (task.winner or task.division):
            pieces: Sequence[Piece] = self._entry(key)
        elif task.is_stored and self._key_of_winner(task) == key:
            pieces = _stored_by(task)
        else:
            return ()
        return () if self._why_unusable(pieces, task) else pieces

    def _why_unusable(self, pieces: Sequence[Piece], task: TaskState) -> str | None:
        for piece in pieces:
            if piece.name in self._damaged:
                return "the checkpoint had a damaged entry"
            if piece.run_id == self._run_id:
                continue
            if piece.doubt:
                return piece.doubt
            numbers = zip(piece.numbers, self._graph.numbers(task), strict=True)
            if any(then not in (None, now) for then, now in numbers):
                return "code that asks for its partition has another now"
            steps = self._program.stages[task.stage.number].steps
            for step, (then, was_reached) in zip(steps, piece.allowances, strict=True):
                now = self._program.jobs[step.job].max_bad_records
                if now < then or (was_reached and now != then):
                    return "max_bad_records changed"
            if any(not name or name != self._code.name_at(place) for place, name in piece.code):
                return "stored values hold classes or functions that cannot be found for certain"
        return None

    def _why_not_found(self, task: TaskState, key: str) -> list[str]:
        state = task.stage
        if doubt := self._fingerprints[state.number].doubt:
            return [doubt]
        if state in self._identities and not self._identities[state][task.spec.part]:
            return ["the input does not say when it changes"]
        if reason := self._why_unusable(self._entry(key), task):
            return [reason]
        changes = self._changes[state.number]
        if splits := _splits_of(task):
            return changes.explain_map(splits)
        # A reducer runs again whenever a map before it has, which needs no telling.
        gone = [reason for each in self._changes for reason in each.of_lost_files]
        return changes.explain_reducer() or ([] if self.reasons else gone or [UNFINISHED])

    def _find_all(
        self, state: StageState, found: dict[StageState, list[tuple[str, Sequence[Piece]]]]
    ) -> list[tuple[str, Sequence[Piece]]] | None:
        """Each task's key and pieces, if all are stored and that can be known so soon."""
        stage, read = self._program.stages[state.number], ""
        if not can_be_stored(stage):
            return None
        if isinstance(source := stage.source, ShuffleSource):
            writers = self._graph.writers_of(source.job)
            if self._graph.is_sampled(source.job) or any(each not in found for each in writers):
                return None
            read = self._digest_of_outputs(source.job, [e for each in writers for e in found[each]])
        entries: list[tuple[str, Sequence[Piece]]] = []
        for task in state.tasks:
            key = self._key(task, lambda _: read)
            if not (pieces := self._stored_for(task, key)):
                return None
            entries.append((key, pieces))
        return entries

    def _leave_stored(
        self,
        state: StageState,
        found: dict[StageState, list[tuple[str, Sequence[Piece]]]],
        transitions: Transitions,
    ) -> None:
        for task, (_, pieces) in zip(state.tasks, found[state], strict=True):
            transitions.credit(task, tally(pieces, self._run_id, Outcome(0, stored=pieces)))
        for consumer in state.consumers:
            self._needs.setdefault(consumer, consumer.needs)
            consumer.needs = [need for need in consumer.needs if need is not state]
            for task, (key, _) in zip(consumer.tasks, found[consumer], strict=True):
                task.size = self.folder.records[key]["size"]
            consumer.size = sum(task.size for task in consumer.tasks)


def _splits_of(task: TaskState) -> Sequence[InputSplit]:
    return task.spec.input.splits if isinstance(task.spec.input, SplitRange) else ()


def _stored_by(task: TaskState) -> Sequence[Piece]:
    return task.winner.outcome.stored if task.winner and task.winner.outcome else ()


def _identities_of(inputs: Sequence[Sequence[InputSplit]]) -> list[str | None]:
    """A file that is listed twice is two tasks, whose output need not be the same."""
    seen: Counter[str] = Counter()
    identities: list[str | None] = []
    for splits in inputs:
        each = list(map(split_identity, splits))
        seen[identity := digest_text(each)] += 1
        identities.append(f"{identity}-{seen[identity]}" if all(each) else None)
    return identities
