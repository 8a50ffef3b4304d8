"""`shardline init`"""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from shardline.cli.options import schema_option
from shardline.cli.progress import progress
from shardline.cli.reading import NAME_LIST, as_flags, from_table_option, reading_options, sources_of
from shardline.errors import ShardlineError
from shardline.wording import counted

if TYPE_CHECKING:
    from shardline.files.options import ReadOptions


@click.command()
@click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path())
@from_table_option
@schema_option
@click.option("--name", help="The service's name.  [default: this folder's]")
@click.option("--entity", help="The entity's name.  [default: the file's]")
@click.option("--key", help="The key's fields, if you know them.", **NAME_LIST)
@reading_options
def init(
    files: tuple[str, ...],
    from_table: str | None,
    schema_path: Path,
    name: str | None,
    entity: str | None,
    key: tuple[str, ...],
    reading: "ReadOptions",
) -> None:
    """Start a project in this folder.

    The schema is inferred from the files, folders or s3:// URLs, which hold one entity, or from a
    DynamoDB table. Otherwise it is a small example. No file is overwritten.
    """
    from shardline.files import project
    from shardline.files.infer import infer
    from shardline.schema.parse import parse_schema

    if schema_path.exists():
        raise ShardlineError(
            f"{schema_path} exists. Remove it, use another folder, or name another with --schema."
        )
    name = name or project.service_name_for(Path.cwd())
    inputs = ["--from-table", from_table] if from_table else list(files)
    first = from_table or next(iter(files), None)
    entity = entity or (project.entity_name_for(first) if first else "note")
    # Checks the names, before a long read.
    parse_schema(project.schema_text(name, entity, None), file=str(schema_path))
    inferred = None
    if first:
        sources = sources_of(files, from_table, reading)
        with progress(
            lambda: ("reading", sum(s.bytes_read for s in sources)), sum(s.size for s in sources) or None
        ):
            inferred = infer(sources, first + ", ..." * (len(files) > 1), key)
        counts = f"{counted(inferred.rows, 'row')}, {counted(len(inferred.fields), 'field')}"
        click.echo(f"{entity}: {counts}, key {', '.join(inferred.key)}")
        if inferred.header:
            click.echo(
                f"Took {inferred.header} as the header: {', '.join(list(inferred.fields)[:5])}"
                + ", ..." * (len(inferred.fields) > 5)
            )
        for note in inferred.notes:
            click.echo(f"Note: {note}.", err=True)
    schema = project.schema_text(name, entity, inferred)
    parse_schema(schema, file="the inferred schema")
    for path, text in ({str(schema_path): schema} | project.supporting_files(schema_path)).items():
        click.echo(f"Wrote {path}" if _create(Path(path), text) else f"Kept your {path}")
    if not project.requirement():
        click.echo(
            "Note: add to requirements.txt the wheel or repository that Shardline came from.", err=True
        )

    chosen = [] if schema_path == Path("schema.toml") else ["--schema", str(schema_path)]
    click.echo(f"\nStart the API:\n  {shlex.join(['shardline', 'local', *chosen])}")
    if first:
        command = shlex.join(["shardline", "load", entity, *inputs, *chosen, *as_flags(reading)])
        click.echo(f"Then, from this folder in another terminal:\n  {command}")


def _create(path: Path, text: str) -> bool:
    try:
        with path.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except FileExistsError:
        return False
    except OSError as error:
        raise ShardlineError(f"{path}: {error.strerror}") from None
    return True
