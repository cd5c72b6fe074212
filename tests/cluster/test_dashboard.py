"""What Dask's own Progress plot shows of a job."""

from support.gates import eventually
from support.numbers_job import assert_right, numbers_job


def test_each_stage_has_a_true_bar_and_other_work_keeps_its_own(cluster, gate, request):
    def bars(dask_scheduler):
        from distributed.dashboard.components.scheduler import TaskProgress

        plot = TaskProgress(dask_scheduler)
        plot.update()
        data = plot.source.data
        return {
            name: (done, running, unplaceable)
            for name, done, running, unplaceable in zip(
                data["name"], data["done"], data["processing"], data["no_worker"], strict=True
            )
        }

    def shown():
        return cluster.client.run_on_scheduler(bars)

    def ours():
        done = running.progress.stages[0].tasks_done
        return {"map count": (f"{done} / 40", 2, 0), "reduce count": ("0 / 4", 0, 0)}

    def placeholders(dask_scheduler):
        return [key for key in dask_scheduler.tasks if key.startswith("waiting")]

    theirs = cluster.client.submit(abs, -1)
    request.addfinalizer(theirs.release)
    theirs.result()
    others = {"abs": ("1 / 1", 0, 0)}
    assert shown() == others
    job = numbers_job(lambda task: task.partition >= 20 and gate.wait(), maps=40, name="count")
    running = job.submit(cluster.client)
    eventually(lambda: cluster.client.run_on_scheduler(placeholders))
    gate.arrivals(2)
    eventually(lambda: shown() == others | ours())
    assert running.progress.stages[0].tasks_done > 0
    gate.open()
    assert_right(running.wait_for_completion(60))
    eventually(lambda: shown() == others)
