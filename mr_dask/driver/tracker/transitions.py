"""Every change to the state of a task, and what follows from it."""

from dataclasses import dataclass

from mr_dask.driver.tracker.events import Cancel, Decision, Drop, Launch, Won
from mr_dask.driver.tracker.state import AttemptState, StageState, Status, TaskState, WorkerState
from mr_dask.tasks.messages import Outcome

# So that a job ends even on a cluster that destroys all that it is given.
MAX_LOSSES = 20


@dataclass(frozen=True)
class JobFailure:
    """Why the job cannot finish: this task, and for a `reason` other than its own failures."""

    task: TaskState | None
    reason: str | None = None


class Transitions:
    """At all times a task either has its output, or is running, or is in its stage's backlog."""

    def __init__(self) -> None:
        self.now = 0.0
        self.attempts: dict[int, AttemptState] = {}
        self.decisions: list[Decision] = []
        self.failure: JobFailure | None = None
        self.last_serial = 0

    def launch(self, task: TaskState, worker: WorkerState) -> None:
        self.last_serial += 1
        attempt = AttemptState(
            self.last_serial, task, task.launches, worker, task.suspect or task.alone, self.now
        )
        task.launches += 1
        if not task.is_stored:
            self._note_repeat(task, task.last_loss or "a later stage needed its deleted output")
        task.running += (attempt,)
        if task.stage.lacks_input:
            task.stage.early[attempt] = None
        self.attempts[attempt.serial] = worker.running[attempt.serial] = attempt
        self.decisions.append(Launch(attempt))

    def _note_repeat(self, task: TaskState, reason: str) -> None:
        if task.winner and not task.winner.why_repeated:
            task.winner.why_repeated = reason
            task.stage.repeats += 1

    def end(self, attempt: AttemptState, status: Status, error: str | None = None) -> None:
        task = attempt.task
        attempt.status, attempt.error, attempt.end = status, error, attempt.end or self.now
        del attempt.worker.running[attempt.serial]
        attempt.worker.waiting.discard(attempt.serial)
        task.stage.early.pop(attempt, None)
        task.running = tuple(other for other in task.running if other is not attempt)
        if not (task.running or task.has_output or task.has_failed):
            task.stage.backlog.add(task)

    def cancel(
        self, attempt: AttemptState, status: Status = "discarded", error: str | None = None
    ) -> None:
        failure = error if status == "failed" else None
        self.decisions.append(Cancel(attempt.worker.name, attempt.serial, failure=failure))
        self.end(attempt, status, error)

    def take_back(self, attempt: AttemptState) -> None:
        """Forget an attempt that never began."""
        task = attempt.task
        task.recalls += 1
        # Behind other people's work it might wait again, whereas ours is being shared out.
        if len(attempt.worker.running) <= attempt.worker.slots or attempt.worker.pause:
            task.avoid |= {attempt.worker.name}
        if attempt.number == task.launches - 1:
            task.launches -= 1
        self.end(attempt, "discarded")
        del self.attempts[attempt.serial]

    def charge(self, attempt: AttemptState, *, final: bool = False) -> None:
        """Count a failure against its task. Call this before the attempt is ended."""
        task = attempt.task
        task.failures += (attempt,)
        task.avoid |= {attempt.worker.name, attempt.worker.host}
        if final or (len(task.failures) >= task.stage.max_attempts and len(task.running) == 1):
            if task.spec.is_first_piece:
                self.give_up(task)
            else:
                task.has_failed = True

    def count_loss(self, task: TaskState, reason: str) -> None:
        task.losses += 1
        task.last_loss = reason
        if task.losses > MAX_LOSSES:
            self.give_up(task, f"Its work was lost {task.losses} times. The last time, {reason}.")

    def give_up(self, task: TaskState | None, reason: str | None = None) -> None:
        self.failure = self.failure or JobFailure(task, reason)

    def win(self, attempt: AttemptState, outcome: Outcome) -> None:
        task, stage = attempt.task, attempt.task.stage
        if earlier := task.winner:
            earlier.status = "discarded"
            if earlier.outcome and earlier.outcome.digest != outcome.digest:
                self.void_consumers(stage)
        else:
            stage.tasks_done += 1
            stage.size_done += task.size
            self._add_to_consumers(stage, outcome)
        outcome.partition_sizes = (), ()
        task.winner, task.has_output, task.avoid = attempt, True, frozenset()
        task.last_loss = None
        stage.missing -= 1
        stage.moves.append(task)
        if outcome.partition_bytes is not None:
            _correct_size(task, outcome.partition_bytes)
        stage.recent.append((outcome.end - outcome.start, task.size))
        if stage.shuffles or (stage.joins_pieces and not task.spec.is_first_piece):
            attempt.worker.outputs.add(task)
        for piece in () if stage.shuffles else task.later_pieces:
            if piece.winner:
                piece.winner.holder.outputs.discard(piece)
        self.end(attempt, "won")
        for loser in task.running:
            self.cancel(loser)
        self.decisions.append(Won(attempt))

    def credit(self, task: TaskState, outcome: Outcome) -> None:
        """An earlier run did this task. As with a dropped shuffle, its output is not at hand."""
        self.last_serial += 1
        nowhere = WorkerState("checkpoint", 0, (), self.now)
        attempt = AttemptState(self.last_serial, task, 0, nowhere, False, self.now, self.now, "won")
        attempt.outcome = outcome
        self.attempts[attempt.serial] = task.winner = attempt
        task.stage.tasks_done += 1
        task.stage.size_done += task.size
        self.decisions.append(Won(attempt))

    def lose_output(self, task: TaskState) -> None:
        if task.has_output and task.winner:
            task.winner.holder.outputs.discard(task)
            task.has_output = False
            task.stage.missing += 1
            task.stage.moves.append(task)
            task.stage.backlog.add(task)

    def drop(self, stage: StageState) -> None:
        """Delete a shuffle that nothing waits for. Should it be needed again, it is made again."""
        self.decisions.append(Drop(stage.shuffle_id))
        stage.generation += 1
        for task in stage.tasks:
            self.lose_output(task)
            for attempt in task.running:
                self.cancel(attempt)

    def _add_to_consumers(self, stage: StageState, outcome: Outcome) -> None:
        for consumer in stage.consumers:
            if consumer.tasks and not consumer.moves:
                for partition, size in zip(*outcome.partition_sizes, strict=True):
                    consumer.tasks[partition].size += size
                consumer.size += sum(outcome.partition_sizes[1])

    def void(self, task: TaskState) -> None:
        """Forget all that its attempts have done or are doing."""
        self.lose_output(task)
        for attempt in task.running:
            self.cancel(attempt)
        if task.winner:
            task.winner.status, task.winner = "discarded", None
            task.stage.tasks_done -= 1
            task.stage.size_done -= task.size

    def void_consumers(self, stage: StageState) -> None:
        """A rerun gave other output, so what was made from the earlier one must be made again."""
        # Any sample gives valid boundaries, and output that is already routed relies on them.
        for consumer in (each for each in stage.consumers if each.kind != "sample"):
            had_winners = consumer.tasks_done
            for task in consumer.tasks:
                self._note_repeat(task, "its input was made again, and differed")
                self.void(task)
            if had_winners:
                self.void_consumers(consumer)


def _correct_size(task: TaskState, partition_bytes: int) -> None:
    """In a large shuffle, a reducer's size was estimated from a few of the maps."""
    stage, pieces = task.stage, task.division.pieces if task.division else [task]
    estimate = sum(piece.size for piece in pieces)
    sizes = [piece.size * partition_bytes // max(estimate, 1) for piece in pieces[1:]]
    for piece, size in zip(pieces, [partition_bytes - sum(sizes), *sizes], strict=True):
        stage.size += size - piece.size
        stage.size_done += size - piece.size if piece.winner else 0
        piece.size = size
    if task.division:
        task.division.size = partition_bytes
