"""Typer's commands, with plainer help, and room for a job's own arguments."""

import re
from typing import Any

from typer.core import TyperCommand


class PlainHelpOption:
    """Typer would show `--help <bool>`, as if it took a value."""

    def get_help_option(self, ctx: Any) -> Any:
        option = super().get_help_option(ctx)  # type: ignore[misc]
        option.metavar = ""
        return option


class Subcommand(PlainHelpOption, TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Typer would show hidden paths too, as if they could stand without --input."""
        arguments: list[Any] = [one for one in self.params if one.param_type_name == "argument"]
        return [*(one.metavar for one in arguments if not one.hidden), "[OPTIONS]"]


class JobCommand(Subcommand):
    """After a job's file, `--` stays among the paths, to show where its own arguments begin."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        at = args.index("--") if "--" in args else 0
        if any(re.search(r"\.py(:\w+)?$", word) for word in args[:at]):
            args = [*args[:at], "--", *args[at:]]
        return super().parse_args(ctx, args)
