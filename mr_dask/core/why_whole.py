"""The reasons for leaving a task whole that have a remedy of their own."""

DIVIDE_IS_OFF = "divide is False"
ONE_REDUCER = "it is the one reducer that num_reducers=1 asks for"
MOSTLY_READING = "most of its time goes to reading an input that can only be read from its start"
OTHER_RECORDS = "its reader does not give the same records each time"
UNPICKLABLE_OUTPUT = "its output has values that cannot be pickled"

_REMEDIES = {
    DIVIDE_IS_OFF: "Leave out divide=False (--no-divide).",
    ONE_REDUCER: "If no result depends on one task seeing every key, set divide=True (--divide).",
    MOSTLY_READING: "Store the input as several files, or in a form that can be split.",
    OTHER_RECORDS: "Have the reader give the same records, in the same order, every time.",
    UNPICKLABLE_OUTPUT: "Yield values that can be pickled.",
}


def how_to_allow(reason: str) -> str:
    """A sentence that says how a task left whole for this reason could be divided."""
    return _REMEDIES.get(
        reason, "If no result depends on where a task is cut, set divide=True (--divide)."
    )
