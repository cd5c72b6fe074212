"""Fails if modules import each other in a circle, even within a function or only for types."""

import graphlib
import sys

import grimp

graph = grimp.build_graph("mr_dask", cache_dir=None)
imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
try:
    graphlib.TopologicalSorter(imports).prepare()
except graphlib.CycleError as error:
    sys.exit("An import circle: " + " -> ".join(reversed(error.args[1])))
