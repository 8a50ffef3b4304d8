"""`shardline restore`"""

from math import inf
from typing import TYPE_CHECKING

import click

from shardline.cli.options import Stage, on_stage, rate_option, yes_option
from shardline.cli.progress import progress
from shardline.cli.selection import selection_options, selection_text
from shardline.errors import Invalid, NotFound, ShardlineError
from shardline.wording import counted

if TYPE_CHECKING:
    from shardline.recovery.writer import RestoreCounts
    from shardline.schema.selection import Selection

_REFUSALS_SHOWN = 20


@click.command()
@click.option("--from", "origin", metavar="STAGE", help="The stage to read.  [default: that of --stage]")
@click.option("--at", metavar="TIME", help="Such as 2027-01-02T09:30:00Z.  [default: the present]")
@selection_options
@click.option("--exact", is_flag=True, help="Also delete the matches that did not exist then.")
@click.option("--include-erased", is_flag=True, help="Also bring back what has been erased since.")
@click.option("--dry-run", is_flag=True, help="Count what would change, and write nothing.")
@yes_option
@rate_option("write units")
@on_stage
def restore(
    origin: str | None,
    at: str | None,
    selection: "Selection",
    exact: bool,
    include_erased: bool,
    dry_run: bool,
    yes: bool,
    rate: float | None,
    stage: Stage,
) -> None:
    """Write items into --stage as they were, or as another stage has them.

    Without --tenant or ENTITY it restores every item. The exit status is 1 if some did not fit today's schema.

    \b
      shardline restore --stage prod --at 2027-01-02T09:30:00Z --tenant acme --exact
    """
    from shardline.schema.model import Field
    from shardline.schema.records import parse_value
    from shardline.schema.types import DATETIME

    moment = (
        parse_value(Field("--at", DATETIME), at, text=True).replace(microsecond=0) if at is not None else None
    )
    source = Stage(stage.schema_path, origin or stage.name)
    job = stage.open().operator.restore(selection, source.open().backend if origin else None, moment)
    when = f"were at {moment:%Y-%m-%d %H:%M:%S} UTC" if moment else "are now"
    click.echo(f"{selection_text(selection, job.selected)}, as they {when} in stage {source.name}.")
    if not (yes or dry_run):
        others = ", and delete other matches" * exact
        click.confirm(f"Overwrite them in stage {stage.name}{others}?", abort=True)
    try:
        with progress(lambda: (f"{job.counts.step}: {_figures(job.counts)}", 0)):
            job.run(exact, include_erased, dry_run, rate or inf)
    except (Invalid, NotFound):
        raise
    except (ShardlineError, KeyboardInterrupt) as error:
        kept = f" That also removes the tables {job.snapshot.backend.stack}-*." if job.snapshot else ""
        cause = str(error).removesuffix(".") or "interrupted"
        raise ShardlineError(f"{cause}. Run the same command again to finish.{kept}") from None
    _report(job.counts, dry_run)
    if job.counts.refused or job.counts.left_out:
        raise SystemExit(1)


def _figures(counts: "RestoreCounts") -> str:
    return f"{counts.written:,} written, {counts.unchanged:,} unchanged, {counts.deleted:,} deleted"


def _report(counts: "RestoreCounts", dry_run: bool) -> None:
    click.echo(f"{'Dry run: ' * dry_run}{_figures(counts)}, {counts.refused:,} refused")
    notes = counts.refusals[:_REFUSALS_SHOWN]
    notes += [f"... and {more:,} more." for more in [counts.refused - len(notes)] if more]
    notes += [
        f"The schema has no {name}, which {counted(n, 'item')} had." for name, n in counts.left_out.items()
    ]
    notes += [f"{name} is left as it is, since the source has no such entity." for name in counts.untouched]
    if counts.erased:
        notes.append(f"Left out {counted(counts.erased, 'erased item')}. --include-erased brings them back.")
    for note in notes:
        click.echo(note, err=True)
