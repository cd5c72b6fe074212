"""GNU sort. The keys are distinct and come first, so it may compare whole lines, as is quickest."""

import subprocess
from pathlib import Path

from benchmarks.engines import Order


def write(order: Order, output: Path) -> None:
    output.mkdir()
    options = [f"--parallel={order.cores}", "--buffer-size=4G", f"--output={output / 'part-0'}"]
    subprocess.run(["sort", *options, order.input], check=True)


if __name__ == "__main__":
    order = Order.from_command_line()
    order.time_each(lambda output: write(order, output))
