"""mr_dask."""

from pathlib import Path

from benchmarks import jobs
from benchmarks.engines import Order
from mr_dask import Job


def describe(order: Order, output: Path) -> Job:
    if order.job == "sort":
        return jobs.sort(order.input, output, block_size=order.block_size, reducers=order.cores)
    source = jobs.lines(order.input, block_size=order.block_size)
    if order.job == "wordcount-python":
        return jobs.word_count(source, output, add=jobs.add_in_python, reducers=order.cores)
    makers = {
        "wordcount": jobs.word_count,
        "wordcount-batch": jobs.batch_word_count,
        "index": jobs.index,
    }
    return makers[order.job](source, output, reducers=order.cores)


if __name__ == "__main__":
    order = Order.from_command_line()
    if len(order.outputs) == 1:
        # As a script does. The job's own seconds leave out the cluster's start.
        print(describe(order, order.outputs[0]).run(workers=order.cores).seconds)
    else:
        from mr_dask.cluster.client.local import local_cluster

        with local_cluster(order.cores) as client:
            order.time_each(lambda output: describe(order, output).run(client))
