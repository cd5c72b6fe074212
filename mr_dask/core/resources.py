"""Amounts of Dask's worker resources, by name."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

Resources: TypeAlias = Mapping[str, float]


def suffices(held: Resources, needed: Resources) -> bool:
    return all(held.get(name, 0) >= amount for name, amount in needed.items())


def enough_for_each(needs: Iterable[Resources]) -> Resources:
    most: dict[str, float] = {}
    for needed in needs:
        most |= {name: max(amount, most.get(name, 0)) for name, amount in needed.items()}
    return most


def describe_lack(needed: Resources) -> str:
    amounts = " ".join(f"{name}={amount:g}" for name, amount in needed.items())
    return (
        f"No worker has the resources that the job needs: {amounts}.\n"
        f"Start one with `dask worker --resources '{amounts}'`, or leave the job's resources out."
    )
