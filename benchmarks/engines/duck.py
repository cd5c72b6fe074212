"""DuckDB: a native engine, which runs no Python per record."""

from pathlib import Path

import duckdb

from benchmarks.engines import Order

PLAIN_TEXT = "header = false, auto_detect = false, quote = '', escape = '', delim = '\t'"
LINES = f"read_csv($input, columns = {{'line': 'VARCHAR'}}, {PLAIN_TEXT})"
PAIRS = f"read_csv($input, columns = {{'key': 'VARCHAR', 'value': 'VARCHAR'}}, {PLAIN_TEXT})"
# The text's only white space is the space, and a plain split is quicker than a pattern.
WORD = "unnest(string_split(line, ' ')) AS word"

QUERIES = {
    "wordcount": f"""
        SELECT word, count(*) FROM (SELECT {WORD} FROM {LINES}) WHERE word <> '' GROUP BY word
    """,
    "index": f"""
        SELECT word, count(DISTINCT place)
        FROM (SELECT {WORD}, place FROM (SELECT line, row_number() OVER () AS place FROM {LINES}))
        WHERE word <> '' GROUP BY word
    """,
    "sort": f"SELECT * FROM {PAIRS} ORDER BY key",
}


def write(database: duckdb.DuckDBPyConnection, order: Order, output: Path) -> None:
    output.mkdir()
    database.execute(
        f"COPY ({QUERIES[order.job]}) TO $output (FORMAT csv, HEADER false, DELIM '\t', QUOTE '')",
        {"input": str(order.input), "output": str(output / "part-0")},
    )


if __name__ == "__main__":
    order = Order.from_command_line()
    settings = {"threads": order.cores, "autoinstall_known_extensions": False}
    with duckdb.connect(config=settings) as database:
        database.execute("SET enable_progress_bar = false")
        order.time_each(lambda output: write(database, order, output))
