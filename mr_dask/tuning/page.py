"""A sweep as one self-contained HTML page."""

import io

from matplotlib.figure import Figure

from mr_dask.core.version import VERSION
from mr_dask.tuning import text
from mr_dask.tuning.findings import Findings
from mr_dask.tuning.points import measured, widest
from mr_dask.views.html import render
from mr_dask.views.timeline import lay_out


def sweep_page(result: Findings, chart: Figure) -> str:
    """`chart` goes in unescaped, so it must hold none of the user's text."""
    chart.savefig(svg := io.StringIO(), format="svg", metadata={"Date": None})
    points = measured(widest([*result.runs, *result.divided_runs]))
    seconds = max(point.typical.seconds for point in points)
    return render(
        "sweep",
        headline=f"A sweep of {result.name}",
        warnings=result.warnings,
        verdicts=list(text.verdicts(result)),
        chart=svg.getvalue()[svg.getvalue().index("<svg") :],
        measurements=list(text.measurements(result)),
        timelines=[
            (point, lay_out(point.typical, seconds, point.crew.addresses)) for point in points
        ],
        predictions=text.predictions(result),
        version=VERSION,
    )
