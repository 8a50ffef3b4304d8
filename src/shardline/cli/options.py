"""Options that several subcommands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from shardline import names

if TYPE_CHECKING:
    from shardline.store import Store

schema_option = click.option(
    "--schema",
    "schema_path",
    type=click.Path(dir_okay=False, path_type=Path),
    default="schema.toml",
    show_default=True,
    help="The schema file.",
)
stage_option = click.option(
    "--stage",
    envvar=names.ENV_STAGE,
    default=names.LOCAL_STAGE,
    show_default=True,
    show_envvar=True,
    help="The deployed stage to use.",
)
yes_option = click.option("--yes", is_flag=True, help="Do not ask first.")


def _condition_pairs(context: click.Context, argument: click.Parameter, words: tuple[str, ...]) -> "Pairs":
    for word in words:
        if "=" not in word or word.partition("=")[0].endswith(("<", ">", "!")):
            raise click.BadParameter(f"{word!r}: write field=value, or field__op=value such as stars__gte=4")
    return [(name, value) for name, _, value in (word.partition("=") for word in words)]


def field_values(
    context: click.Context, parameter: click.Parameter, words: tuple[str, ...]
) -> dict[str, str]:
    values: dict[str, str] = {}
    for word in words:
        name, equals, text = word.partition("=")
        if not equals:
            raise click.BadParameter(f"write FIELD=VALUE, not {word!r}")
        if name in values:
            raise click.BadParameter(f"{name} is given twice")
        values[name] = text
    return values


Pairs = list[tuple[str, str]]
conditions_argument = click.argument(
    "conditions", nargs=-1, metavar="[FIELD__OP=VALUE]...", callback=_condition_pairs
)
scan_option = click.option("--scan", is_flag=True, help="Look through every item, where no index serves.")


def rate_option(units: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        "--rate", type=click.FloatRange(1), metavar="UNITS", help=f"At most this many {units} a second."
    )


def open_store(schema_path: Path, stage: str) -> "Store":
    """The file gives only the service's name; the schema in force is the deployed one."""
    from shardline.schema.parse import service_name
    from shardline.store import connect

    return connect(service_name(schema_path), stage)


class Stage(NamedTuple):
    schema_path: Path
    name: str

    def open(self) -> "Store":
        return open_store(self.schema_path, self.name)

    @property
    def status_command(self) -> str:
        return f"`shardline status --stage {self.name}`"


def on_stage(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --schema and --stage, and hands the command one `stage` value."""

    @wraps(command)
    def run(schema_path: Path, stage: str, **given: Any) -> None:
        command(stage=Stage(schema_path, stage), **given)

    return schema_option(stage_option(run))
