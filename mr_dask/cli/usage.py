"""Typer's commands, with plainer help."""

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
