"""The failure policy: who is to blame for what went wrong, and what is done about it."""

from collections.abc import Iterable, Sequence

from mr_dask.core.resources import describe_lack, suffices
from mr_dask.core.settings import Settings
from mr_dask.driver.tracker.events import Abandon
from mr_dask.driver.tracker.placement import Placement
from mr_dask.driver.tracker.state import SCHEDULER, AttemptState, StageState, TaskState, WorkerState
from mr_dask.driver.tracker.transitions import Transitions
from mr_dask.tasks.messages import Failure, MissingInput

# Only a task that cannot run in quarantine can be on so many dying workers.
_MAX_DEATHS = 3
# One worker's word is not enough: the broken end may be its own.
_ACCUSERS_NEEDED = 2
_LASTING_PAUSE_SECONDS = 10

_DEADLY = (
    f"It was on {_MAX_DEATHS} workers that were lost, and fails in a process of its own, as code "
    "that calls get_worker() does. It may be what kills them."
)


class FailurePolicy:
    """A task is charged only for its own faults. All else is a loss, and costs it no attempt.

    - A worker that leaves or falls silent is *abandoned*: its attempts and its map output are
      lost, and what it was running is next run in quarantine, in case that killed it.
    - A corrupt block loses one map's output. A worker that no longer has its files is abandoned.
    - A reducer that cannot reach a worker is tried on another host. If it succeeds there, its
      first worker gets no more reducers. If two hosts fail, or all, the other end is abandoned.
    """

    def __init__(
        self,
        settings: Settings,
        transitions: Transitions,
        placement: Placement,
        workers: dict[str, WorkerState],
    ) -> None:
        # Workers that were given up on, but that may yet be heard from.
        self.absent: dict[str, WorkerState] = {}
        self.scheduler = WorkerState(SCHEDULER, 0, (), 0)
        self._settings, self._transitions = settings, transitions
        self._placement, self._workers = placement, workers
        self._last_with_workers = 0.0
        # The stages that should be running.
        self.ready: Sequence[StageState] = ()

    def restart_clocks(self) -> None:
        self._last_with_workers = now = self._transitions.now
        for worker in self._workers.values():
            worker.last_heard = now
            for attempt in worker.running.values():
                attempt.last_change = now

    def failed(self, attempt: AttemptState, problem: Failure) -> None:
        if attempt.quarantined and not (problem.final or problem.crashed or attempt.task.alone):
            # It kills no process, and may have failed only for running outside its worker.
            attempt.task.suspect = False
        else:
            self._transitions.charge(attempt, final=problem.final)
        self._transitions.end(attempt, "failed", problem.summary)

    def lacked_input(self, reducer: AttemptState, missing: MissingInput) -> None:
        transitions = self._transitions
        transitions.end(reducer, "lost", missing.summary)
        # A corrupt output is counted against its map, as one file can hold thousands.
        if missing.serial is None:
            transitions.count_loss(reducer.task, missing.summary)
        source = transitions.attempts.get(missing.serial or 0)
        # A file that was handed over since then may simply have gone with its old worker.
        is_in_use = source and source.task.winner is source and source.task.has_output
        if source and is_in_use and source.moved_after < reducer.serial:
            self.lose_outputs([source.task], missing.summary)
        is_scheduler = missing.worker == SCHEDULER
        holder = self.scheduler if is_scheduler else self._workers.get(missing.worker or "")
        # Output made since the reducer was launched is not what it complains of.
        if not (
            holder and any(t.winner and t.winner.was_in_place_for(reducer) for t in holder.outputs)
        ):
            return
        if is_scheduler:
            self.lose_outputs(holder.outputs, missing.summary)
        elif not missing.unreachable or self._is_out_of_reach(holder, reducer):
            holder.strikes += 1
            self.abandon(holder, missing.summary)

    def _is_out_of_reach(self, holder: WorkerState, reducer: AttemptState) -> bool:
        task, accuser = reducer.task, reducer.worker
        task.avoid |= {accuser.name, accuser.host}
        task.cut_off_on += ((accuser, holder),)
        holder.accusers.add(accuser.name if accuser.host == holder.host else accuser.host)
        tried_all = all(each.name in task.avoid for each in self._placement.fit_for(task.stage))
        return len(holder.accusers) >= _ACCUSERS_NEEDED or tried_all

    def succeeded(self, attempt: AttemptState) -> None:
        for accuser, holder in attempt.task.cut_off_on:
            if self._workers.get(holder.name) is holder and holder.accusers:
                accuser.is_cut_off = accuser is not attempt.worker
                holder.accusers -= {accuser.name, accuser.host}
        attempt.task.cut_off_on = ()

    def abandon(self, worker: WorkerState, reason: str) -> None:
        transitions = self._transitions
        self.absent[worker.name] = self._workers.pop(worker.name)
        self._placement.workers_changed()
        worker.accusers.clear()
        transitions.decisions.append(Abandon(worker.name, transitions.last_serial))
        for attempt in list(worker.running.values()):
            if not worker.is_retiring:
                attempt.task.suspect = True
                attempt.task.deaths += not attempt.quarantined
            if attempt.task.deaths >= _MAX_DEATHS:
                transitions.give_up(attempt.task, _DEADLY)
            transitions.cancel(attempt, "lost", reason)
            transitions.count_loss(attempt.task, reason)
        for task in sorted((each for each in worker.outputs if each.is_stored), key=_in_order):
            transitions.lose_output(task)  # No work is lost, however often this happens.
        self.lose_outputs(worker.outputs, reason)

    def lose_outputs(self, tasks: Iterable[TaskState], reason: str) -> None:
        for task in sorted(tasks, key=_in_order):
            self._transitions.lose_output(task)
            self._transitions.count_loss(task, reason)

    def enforce_time_limits(self) -> None:
        limits, transitions = self._settings, self._transitions
        for worker in list(self._workers.values()):
            if transitions.now - worker.last_heard > limits.worker_timeout:
                self.abandon(worker, f"its worker was silent for {limits.worker_timeout:g} s")
            for attempt in list(worker.running.values()):
                # Judged by the worker's latest report, since a silent worker is another matter.
                if attempt.vitals and worker.last_heard - attempt.last_change > limits.task_timeout:
                    transitions.charge(attempt)
                    transitions.cancel(attempt, "failed", _stalled(limits.task_timeout))
        self._require_workers()

    def _require_workers(self) -> None:
        patience, now = self._settings.no_workers_timeout, self._transitions.now
        reason = self.why_all_paused() or self._why_none_suffices()
        if self._workers and not reason:
            self._last_with_workers = now
        if reason and all(each.pause and each.pause.lasts for each in self._workers.values()):
            patience = min(patience, _LASTING_PAUSE_SECONDS)
        if now - self._last_with_workers > patience:
            self._transitions.give_up(None, reason or _no_workers(patience))

    def _why_none_suffices(self) -> str | None:
        for needed in (stage.resources for stage in self.ready if self._workers):
            if not any(suffices(worker.resources, needed) for worker in self._workers.values()):
                return describe_lack(needed)
        return None

    def why_all_paused(self) -> str | None:
        """A message, if Dask has paused every worker and no attempt is under way."""
        reason = None
        for worker in self._workers.values():
            if not worker.pause or any(attempt.vitals for attempt in worker.running.values()):
                return None
            reason = worker.pause.reason
        return reason and (
            f"Dask has paused every worker for lack of memory: {reason}.\nHold less in "
            "task_context().cached and in globals, or give the workers more (--memory-limit)."
        )


def _in_order(task: TaskState) -> tuple[int, int]:
    return task.stage.number, task.key


def _stalled(seconds: float) -> str:
    return (
        f"It made no progress for {seconds:g} s.\nIf one record can take so long, call "
        "task_context().increment now and then, or raise the setting mr-dask.task-timeout."
    )


def _no_workers(seconds: float) -> str:
    return (
        f"The cluster has had no usable worker for {seconds:g} s.\n"
        "Start some, or raise the setting mr-dask.no-workers-timeout."
    )
