"""Workers that leave gracefully, and first hand over the map output that is still needed.

Such a worker gets no more tasks, and its running ones a little time to end. Its output goes to a
worker that stays. When all leave at once, as those of one `--lifetime` do, it goes to the
scheduler's disk. An output counts as moved only once its recipient has it whole.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from mr_dask.driver.tracker.events import Abandon, Cancel, HandedOver, HandOver
from mr_dask.driver.tracker.failures import FailurePolicy
from mr_dask.driver.tracker.state import AttemptState, WorkerState
from mr_dask.driver.tracker.transitions import Transitions

_GRACE_SECONDS = 10
_MAX_WORKERS_TRIED = 3


@dataclass(frozen=True)
class _Move:
    serial: int
    recipient: WorkerState
    winners: list[AttemptState]


@dataclass
class _Departure:
    deadline: float
    move: _Move | None = None
    # Those that did not take its output, and the latest reason.
    tried: set[WorkerState] = field(default_factory=set)
    error: str | None = None


class Retirements:
    def __init__(
        self, transitions: Transitions, failures: FailurePolicy, workers: Mapping[str, WorkerState]
    ) -> None:
        self._transitions, self._failures, self._workers = transitions, failures, workers
        self._departures: dict[WorkerState, _Departure] = {}

    @property
    def are_under_way(self) -> bool:
        return bool(self._departures)

    def begin(self, name: str) -> None:
        transitions = self._transitions
        if worker := self._workers.get(name) or self._failures.absent.get(name):
            worker.is_retiring = True
        if name in self._workers and worker:
            self._departures.setdefault(worker, _Departure(transitions.now + _GRACE_SECONDS))
        else:
            transitions.decisions.append(Abandon(name, transitions.last_serial))

    def call_off(self, name: str) -> None:
        if worker := self._workers.get(name) or self._failures.absent.get(name):
            worker.is_retiring = False
            self._departures.pop(worker, None)

    def conclude(self, news: HandedOver) -> None:
        worker = self._workers.get(news.worker)
        departure = self._departures.get(worker) if worker else None
        if not (worker and departure and (move := departure.move) and move.serial == news.serial):
            return
        departure.move, recipient = None, move.recipient
        if news.error or not (recipient is self._failures.scheduler or self._is_here(recipient)):
            departure.tried.add(recipient)
            departure.error = f"{recipient.name} did not take it: {news.error or 'it has gone'}"
            return
        arrived = set(news.outputs)
        for winner in move.winners:
            if (task := winner.task).winner is not winner or task not in worker.outputs:
                continue
            if winner.serial in arrived:
                worker.outputs.remove(task)
                recipient.outputs.add(task)
                winner.moved_to, winner.moved_after = recipient, self._transitions.last_serial
                task.stage.moves.append(task)
            else:
                self._failures.lose_outputs([task], "its output was damaged on a retiring worker")

    def review(self) -> None:
        for worker, departure in list(self._departures.items()):
            if not self._is_here(worker):
                del self._departures[worker]
                continue
            self._recall_queued(worker)
            if departure.move or (worker.outputs and self._hand_over(worker, departure)):
                continue
            if not worker.running or self._transitions.now > departure.deadline:
                reason = f"its worker retired, and {departure.error}"
                self._failures.lose_outputs(worker.outputs, reason)
                self._failures.abandon(worker, "its worker retired")

    def _is_here(self, worker: WorkerState) -> bool:
        return self._workers.get(worker.name) is worker

    def _recall_queued(self, worker: WorkerState) -> None:
        for attempt in worker.running.values():
            if not (attempt.vitals or attempt.recalled):
                attempt.recalled = True
                recall = Cancel(worker.name, attempt.serial, if_waiting=True)
                self._transitions.decisions.append(recall)

    def _hand_over(self, worker: WorkerState, departure: _Departure) -> bool:
        """False if there is nobody left to try."""
        if not (recipient := self._choose_recipient(departure.tried)):
            return False
        transitions = self._transitions
        transitions.last_serial += 1
        winners = [task.winner for task in worker.outputs if task.winner]
        winners.sort(key=lambda winner: winner.serial)
        departure.move = _Move(transitions.last_serial, recipient, winners)
        serials = [winner.serial for winner in winners]
        transitions.decisions.append(
            HandOver(worker.name, transitions.last_serial, recipient.name, serials)
        )
        return True

    def _choose_recipient(self, tried: set[WorkerState]) -> WorkerState | None:
        """The worker that holds least, counting what is on its way there."""
        held = {
            each: len(each.outputs)
            for each in self._workers.values()
            if each.takes_work and each not in tried
        }
        for departure in self._departures.values():
            if departure.move and departure.move.recipient in held:
                held[departure.move.recipient] += len(departure.move.winners)
        if held and len(tried) < _MAX_WORKERS_TRIED:
            return min(held, key=held.__getitem__)
        return None if self._failures.scheduler in tried else self._failures.scheduler
