"""`shardline load`"""

import gc
import time
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

import click

from shardline import names
from shardline.cli.options import Stage, on_stage, rate_option
from shardline.cli.progress import progress
from shardline.cli.reading import from_table_option, reading_options, sources_of
from shardline.errors import Invalid, ShardlineError
from shardline.wording import counted

if TYPE_CHECKING:
    from shardline.files.load import Load, Summary
    from shardline.files.options import ReadOptions
    from shardline.files.rejects import Rejects
    from shardline.files.sinks import LoadTarget
    from shardline.files.source import Source

_AGAIN = "It is safe to run the same load again."


@click.command()
@click.argument("entity")
@click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(allow_dash=True))
@from_table_option
@on_stage
@click.option("--queue", is_flag=True, help="Hand the rows to the queue, and let Lambda write them.")
@click.option("--dry-run", is_flag=True, help="Check every row, and write nothing.")
@click.option(
    "--new-rows",
    is_flag=True,
    help="A file that changed since its last load holds new rows, for generated keys.",
)
@click.option(
    "--corrected", is_flag=True, help="Such a file is a corrected or longer version of what was loaded last."
)
@click.option(
    "--rejects", "rejects_path", metavar="FILE", help="Write each bad row here, with its line and reason."
)
@rate_option("write units")
@reading_options
def load(
    entity: str,
    files: tuple[str, ...],
    from_table: str | None,
    stage: Stage,
    queue: bool,
    dry_run: bool,
    new_rows: bool,
    corrected: bool,
    rejects_path: str | None,
    rate: float | None,
    reading: "ReadOptions",
) -> None:
    """Load CSV, JSON or Parquet files, or a DynamoDB table, into an entity.

    FILE may be gzipped, a folder, an s3:// URL, or - for standard input. The exit status is 1 if any row was rejected.
    """
    from shardline.files.rejects import Rejects

    if not files and from_table is None:
        raise click.UsageError("Name a FILE, or a table with --from-table.")
    if queue and rate and not from_table:
        raise click.UsageError("--rate paces direct writes, and the queue's writers pace themselves.")
    if new_rows and corrected:
        raise click.UsageError("Give --new-rows or --corrected, not both.")
    started = time.monotonic()
    sources = sources_of(files, from_table, reading, rate or inf)
    holds_new_rows = new_rows if new_rows or corrected else None
    job, target = _prepare(entity, sources, stage, queue, dry_run, holds_new_rows, rate or inf)
    job.check_files()
    for name in job.loaded.unchanged if job.loaded and new_rows else ():
        click.echo(f"Note: {name} is just as at its last load, so this repeats that load.", err=True)
    verb = "valid" if dry_run else "queued" if queue else "written"

    def status() -> tuple[str, int]:
        text = (
            f"{job.summary.rows:,} read, {target.tally.written:,} {verb}, {job.summary.rejected:,} rejected"
        )
        return text, sum(source.bytes_read for source in sources)

    # Rows hold no cycles, and looking for them in every block takes a fifth of the time.
    gc.set_threshold(100_000)
    failure = ""
    with Rejects(rejects_path, sources) as rejects:
        try:
            with progress(status, sum(s.size for s in sources) if all(s.size for s in sources) else None):
                job.run(target, rejects.add)
        except Invalid as error:
            if not job.summary.rows:
                raise
            failure = str(error)
        except (ShardlineError, OSError, KeyboardInterrupt) as error:
            failure = f"{str(error).removesuffix('.') or 'interrupted'}. {_AGAIN}"
    _show_rejects(rejects, rejects_path, sources[0])
    seconds = time.monotonic() - started
    heading = f"{entity}: {counted(job.summary.rows, 'row')} in {seconds:.1f} s"
    click.echo(heading + ", dry run" * dry_run, err=rejects_path == "-")
    for label, figure in _figures(job.summary, verb):
        click.echo(f"  {label:<17}{figure}", err=rejects_path == "-")
    if failure:
        raise ShardlineError(failure)
    if job.summary.rejected:
        raise SystemExit(1)


def _prepare(
    entity: str,
    sources: "list[Source]",
    stage: Stage,
    queue: bool,
    dry_run: bool,
    new_rows: bool | None,
    rate: float,
) -> "tuple[Load, LoadTarget]":
    from shardline.catalog.compile import first_catalog
    from shardline.catalog.layout import Layout
    from shardline.files.load import Load
    from shardline.files.loaded_files import LoadedFiles
    from shardline.files.sinks import DryRun
    from shardline.schema.parse import load_schema

    if dry_run and stage.name == names.LOCAL_STAGE and not Path(names.LOCAL_STATE_FILE).exists():
        click.echo(
            f"No local stack is running, so the rows are checked against {stage.schema_path}.", err=True
        )
        job = Load(Layout(first_catalog(load_schema(stage.schema_path))), entity, sources)
        return job, DryRun(job.reject, time.time)
    store = stage.open()
    loaded = LoadedFiles(store.backend.tables, new_rows, dry_run)
    job = Load(store.backend.lease.current(), entity, sources, loaded)
    if dry_run:
        return job, DryRun(job.reject, store.backend.now)
    return job, store.operator.load_target(job.reject, job.unwritten, entity if queue else None, rate)


def _show_rejects(rejects: "Rejects", path: str | None, source: "Source") -> None:
    for reject in rejects.first:
        click.echo(f"{reject.file}, {source.place_of(reject)}: {reject.reason}", err=True)
    if more := rejects.count - len(rejects.first):
        where = f"All are in {path}" if path else "--rejects FILE keeps them all"
        click.echo(f"... and {more:,} more. {where}.", err=True)


def _figures(summary: "Summary", verb: str) -> list[tuple[str, str]]:
    from shardline.files.csv_dialect import APOSTROPHE_REMOVED

    tally = summary.tally
    counts = {verb: tally.written, "repeated": summary.repeated, "rejected": summary.rejected}
    counts["already expired"] = tally.expired
    rare = {"deletes": summary.deletes, "not newer": tally.stale + summary.outdated}
    rare |= {"not written": tally.unwritten, "other items": summary.skipped}
    figures = [(label, f"{count:,}") for label, count in counts.items()]
    figures += [(label, f"{count:,}") for label, count in rare.items() if count]
    figures += [
        ("unescaped" if cause.endswith(APOSTROPHE_REMOVED) else "changed", f"{count:,} in {cause}")
        for cause, count in summary.altered.items()
    ]
    ignored = [name if name.isprintable() else repr(name) for name in summary.ignored]
    figures.append(("columns ignored", ", ".join(ignored[:20]) + ", ..." * (len(ignored) > 20) or "none"))
    if verb != "valid":
        figures.append(("requests", f"{tally.requests:,}"))
    if verb == "written":
        figures.append(("write units", f"{tally.write_units:,.0f}"))
    return figures
