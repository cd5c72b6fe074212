"""The tracker's books: every change to the state of a task, and what follows from it."""

from dataclasses import dataclass

from mr_dask.cluster.events import Cancel, Decision, Drop, Launch, Won
from mr_dask.cluster.state import StageState, Status, Task, Trial, WorkerState
from mr_dask.tasks.messages import Outcome

# So that a job ends even on a cluster that destroys all that it is given.
MAX_LOSSES = 20


@dataclass(frozen=True)
class Defeat:
    """Why the job cannot finish: this task, and for a `reason` other than its own failures."""

    task: Task | None
    reason: str | None = None


class Ledger:
    """At all times a task either has its output, or is running, or is in its stage's backlog."""

    def __init__(self) -> None:
        self.now = 0.0
        self.trials: dict[int, Trial] = {}
        self.decisions: list[Decision] = []
        self.defeat: Defeat | None = None
        self.last_serial = 0

    def launch(self, task: Task, worker: WorkerState) -> None:
        self.last_serial += 1
        trial = Trial(self.last_serial, task, task.launches, worker, task.suspect, self.now)
        task.launches += 1
        task.running += (trial,)
        self.trials[trial.serial] = worker.running[trial.serial] = trial
        self.decisions.append(Launch(trial))

    def end(self, trial: Trial, status: Status, error: str | None = None) -> None:
        task = trial.task
        trial.status, trial.error, trial.end = status, error, trial.end or self.now
        del trial.worker.running[trial.serial]
        task.running = tuple(other for other in task.running if other is not trial)
        if not (task.running or task.has_output):
            task.stage.backlog.add(task)

    def cancel(self, trial: Trial, status: Status = "discarded", error: str | None = None) -> None:
        self.decisions.append(Cancel(trial.worker.name, trial.serial))
        self.end(trial, status, error)

    def take_back(self, trial: Trial) -> None:
        """Forget an attempt that never began."""
        task = trial.task
        task.recalls += 1
        task.avoid |= {trial.worker.name}
        if trial.number == task.launches - 1:
            task.launches -= 1
        self.end(trial, "discarded")
        del self.trials[trial.serial]

    def charge(self, trial: Trial, *, final: bool = False) -> None:
        """Count a failure against its task. Call this before the trial is ended."""
        task = trial.task
        task.failures += (trial,)
        task.avoid |= {trial.worker.name}
        if final or (len(task.failures) >= task.stage.max_attempts and len(task.running) == 1):
            self.give_up(task)

    def count_loss(self, task: Task, reason: str) -> None:
        task.losses += 1
        if task.losses > MAX_LOSSES:
            self.give_up(task, f"Its work was lost {task.losses} times. The last time, {reason}.")

    def give_up(self, task: Task | None, reason: str | None = None) -> None:
        self.defeat = self.defeat or Defeat(task, reason)

    def win(self, trial: Trial, outcome: Outcome) -> None:
        task, stage = trial.task, trial.task.stage
        if earlier := task.winner:
            earlier.status = "discarded"
            if earlier.outcome and earlier.outcome.checksum != outcome.checksum:
                self._void_consumers(stage)
        else:
            stage.tasks_done += 1
            stage.size_done += task.size
            self._add_to_consumers(stage, outcome)
        outcome.partition_sizes = (), ()
        task.winner, task.has_output, task.avoid = trial, True, frozenset()
        stage.missing -= 1
        stage.wins += 1
        stage.recent.append((outcome.end - outcome.start, task.size))
        if stage.shuffles:
            trial.worker.outputs.add(task)
        self.end(trial, "won")
        for loser in task.running:
            self.cancel(loser)
        self.decisions.append(Won(trial))

    def lose_output(self, task: Task) -> None:
        if task.has_output and task.winner:
            task.winner.worker.outputs.discard(task)
            task.has_output = False
            task.stage.missing += 1
            task.stage.backlog.add(task)

    def drop(self, stage: StageState) -> None:
        """Delete a shuffle that nothing waits for. Should it be needed again, it is made again."""
        self.decisions.append(Drop(stage.bin))
        stage.generation += 1
        for task in stage.tasks:
            self.lose_output(task)
            for trial in task.running:
                self.cancel(trial)

    def _add_to_consumers(self, stage: StageState, outcome: Outcome) -> None:
        for consumer in stage.consumers:
            if consumer.tasks and not consumer.wins:
                for partition, size in zip(*outcome.partition_sizes, strict=True):
                    consumer.tasks[partition].size += size
                consumer.size += sum(outcome.partition_sizes[1])

    def _void_consumers(self, stage: StageState) -> None:
        """A rerun gave other output, so what was made from the earlier one must be made again."""
        # Any sample gives valid boundaries, and output that is already routed relies on them.
        for consumer in (each for each in stage.consumers if each.kind != "sample"):
            had_winners = consumer.tasks_done
            for task in consumer.tasks:
                self.lose_output(task)
                for trial in task.running:
                    self.cancel(trial)
                if task.winner:
                    task.winner.status, task.winner = "discarded", None
            consumer.tasks_done = consumer.size_done = 0
            if had_winners:
                self._void_consumers(consumer)
