"""A running task's side of dividing: where it can stop, and what it may give up.

Law: the pieces of a task, in the order of their ranks, give exactly what the whole would have. The
running attempt alone decides where it stops, and only ever ahead of the record that it has reached.
"""
