"""The flags that say how to read a data file. `@reading_options` hands a command one `reading` value."""

import io
from collections.abc import Callable
from functools import wraps
from math import inf
from typing import TYPE_CHECKING, Any

import click

from shardline.cli.options import field_values

if TYPE_CHECKING:
    from shardline.files.options import ReadOptions
    from shardline.files.source import Source


def _encoding(context: click.Context, option: click.Parameter, name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise click.BadParameter(f"there is no encoding {name!r}") from None
    return name


def _delimiter(context: click.Context, option: click.Parameter, given: str | None) -> str | None:
    if given in ("tab", "\\t"):
        return "\t"
    if given is not None and (len(given) != 1 or given in '"\r\n'):
        raise click.BadParameter("give one character, or tab")
    return given


def _split_names(context: click.Context, option: click.Parameter, given: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in given.split(",")) if given else ()


NAME_LIST: dict[str, Any] = {"metavar": "A,B,...", "callback": _split_names}
_OPTIONS: dict[str, dict[str, Any]] = {
    "--format": {
        "type": click.Choice(["csv", "tsv", "jsonl", "json", "dynamodb", "parquet"]),
        "help": "The file's format, where its ending and its start don't tell.",
    },
    "--encoding": {
        "default": "utf-8",
        "metavar": "NAME",
        "callback": _encoding,
        "help": "Such as cp1252 or utf-16.",
    },
    "--skip": {
        "type": click.IntRange(0),
        "default": 0,
        "metavar": "N",
        "help": "Pass over N lines at the top.",
    },
    "--records": {"metavar": "PATH", "help": "Where a JSON object has its rows, such as data.items."},
    "--delimiter": {
        "metavar": "CHAR",
        "callback": _delimiter,
        "help": "What separates cells, if not , ; | or tab.",
    },
    "--quotes/--no-quotes": {"default": None, "help": "Double quotes enclose cells, or are plain text."},
    "--backslashes": {"is_flag": True, "help": 'A quoted cell has \\" for a quote, as Spark writes.'},
    "--header": {"is_flag": True, "help": "The first row is the header, though it looks like data."},
    "--columns": NAME_LIST | {"help": "The columns of a file with no header."},
    "--rest-into": {"metavar": "FIELD", "help": "The column that holds unquoted commas."},
    "--short-rows": {"is_flag": True, "help": "A row may leave out its last cells."},
    "--verbatim": {"is_flag": True, "help": "Keep outer spaces, leading apostrophes and NULL in text."},
    "--null": {
        "multiple": True,
        "metavar": "[COLUMN=]TEXT",
        "help": "What means nothing, besides a blank.  [default: NULL]",
    },
    "--date-format": {
        "metavar": "PATTERN",
        "help": "How dates are written, such as %d/%m/%Y, epoch or epoch-ms.",
    },
    "--years-from": {
        "type": click.IntRange(1, 9900),
        "metavar": "YEAR",
        "help": "The first year that two digits can mean.",
    },
    "--decimal-mark": {
        "type": click.Choice([",", "."]),
        "help": "Read numbers like 1.234,5 or like 1,234.5.",
    },
    "--numbers": NAME_LIST | {"help": "Columns in which 007 and 1.10 are numbers."},
    "--ignore": NAME_LIST | {"help": "Columns to leave out."},
    "--set": {
        "multiple": True,
        "metavar": "FIELD=VALUE",
        "callback": field_values,
        "help": "Give every row this value.",
    },
}


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(null: tuple[str, ...], set: dict[str, str], **given: Any) -> None:
        from shardline.files.options import ReadOptions
        from shardline.files.values import date_format_fault

        if (pattern := given["date_format"]) and (fault := date_format_fault(pattern, given["years_from"])):
            raise click.UsageError(f"--date-format {pattern}: {fault}")
        same = {name: given.pop(name) for name in ReadOptions.__struct_fields__ if name in given}
        command(reading=ReadOptions(nulls=null, constants=set, **same), **given)

    for flag, settings in reversed(_OPTIONS.items()):
        click.option(flag, **settings)(run)
    return run


from_table_option = click.option(
    "--from-table", metavar="NAME", help="Read this DynamoDB table, with your AWS credentials, and no file."
)


def sources_of(
    files: tuple[str, ...], table: str | None, reading: "ReadOptions", rate: float = inf
) -> "list[Source]":
    from shardline.aws.account import session_account
    from shardline.files.folders import find_sources
    from shardline.files.table_source import TableSource

    if table is None:
        return find_sources(files, reading)
    if files:
        raise click.UsageError("Give files or --from-table, not both.")
    return [click.get_current_context().with_resource(TableSource(session_account(), table, reading, rate))]


def as_flags(reading: "ReadOptions") -> list[str]:
    """The words that give these options."""
    usual = type(reading)()
    words = {None: [], True: ["--quotes"], False: ["--no-quotes"]}[reading.quotes]
    for flag in _OPTIONS:
        name = flag[2:].replace("-", "_")
        if (value := getattr(reading, name, None)) != getattr(usual, name, None):
            text = ",".join(value) if isinstance(value, tuple) else str(value)
            words += [flag] if value is True else [flag, text]
    words += [word for text in reading.nulls for word in ("--null", text)]
    return words + [word for pair in reading.constants.items() for word in ("--set", "=".join(pair))]
