"""`shardline export`"""

import time
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

import click

from shardline.cli.options import Stage, on_stage, rate_option
from shardline.cli.progress import progress
from shardline.wording import counted

if TYPE_CHECKING:
    from shardline.files.options import Format


@click.command()
@click.argument("entity")
@click.argument("file", type=click.Path(allow_dash=True))
@on_stage
@click.option(
    "--format",
    type=click.Choice(["csv", "tsv", "jsonl", "json", "parquet"]),
    help="The format, where the file's ending doesn't tell.",
)
@rate_option("read units")
@click.option(
    "--eventual", is_flag=True, help="Halve the read units, at the risk of missing the latest writes."
)
def export(
    entity: str, file: str, stage: Stage, format: "Format | None", rate: float | None, eventual: bool
) -> None:
    """Export an entity or a rollup to JSON Lines, CSV or Parquet.

    FILE's ending picks the format, and .gz after it compresses. - is standard output. FILE may be an
    s3:// URL. In a folder, the file is named after the entity.
    """
    from shardline.files.export import export as write
    from shardline.files.source import is_pipe
    from shardline.read.scan import Overtaken

    if file != "-" and (file.endswith("/") or Path(file).is_dir()):
        file = f"{file.removesuffix('/')}/{entity}.{format or 'jsonl'}"
    started = time.monotonic()
    operator = stage.open().operator
    while True:
        scan = operator.scan(entity, consistent=not eventual, rate=rate or inf)
        try:
            with progress(lambda: (counted(scan.items, "item"), 0)):  # noqa: B023
                write(scan, file, format)
            break
        except Overtaken:
            if is_pipe(file):
                raise
            click.echo(f"The items of {entity} were moved, so the export starts again.", err=True)
    cost = f"{counted(scan.pages.requests, 'request')}, {counted(scan.read_units, 'read unit')}"
    click.echo(
        f"{entity}: {counted(scan.items, 'item')} in {time.monotonic() - started:.1f} s ({cost})",
        err=file == "-",
    )
