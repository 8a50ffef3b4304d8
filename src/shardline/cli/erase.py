"""`shardline erase`"""

import time
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from shardline.cli.options import Stage, on_stage, yes_option
from shardline.cli.progress import progress
from shardline.cli.selection import selection_options, selection_text
from shardline.errors import Invalid, NotFound, ShardlineError
from shardline.wording import counted

if TYPE_CHECKING:
    from shardline.schema.selection import Selection
    from shardline.store import Store

_MOST_COUNTED = 10_000


@click.command()
@selection_options
@click.option("--dry-run", is_flag=True, help="Count the matches with a scan, and erase nothing.")
@yes_option
@click.option(
    "--wait", is_flag=True, help="Follow the job to its end. The exit status is 1 if it found nothing."
)
@on_stage
def erase(selection: "Selection", dry_run: bool, yes: bool, wait: bool, stage: Stage) -> None:
    """Remove every trace of a tenant, or of the items that match, for good.

    \b
      shardline erase --tenant acme
      shardline erase user email=ada@example.com
      shardline erase user email__in=ada@example.com email__in=bob@example.com
    """
    if selection.tenant is None and selection.entity is None:
        raise click.UsageError("Give --tenant, or an ENTITY with its conditions.")
    store = stage.open()
    names = store.operator.erasable(selection)
    listed = names if yes or dry_run else [name + _count(store, selection, name) for name in names]
    click.echo(
        f"{selection_text(selection, listed)}, with their traces in rollups, receipts and dead letters."
    )
    others = [name for name, one in store.schema.entities.items() if not (one.rollup or name in names)]
    if others and not selection.entity:
        click.echo(f"Not touched, as they have no `tenant`: {', '.join(others)}.")
    for name, value in selection.conditions:
        if name.endswith("__in") and "," in value:
            click.echo(f"{value!r} is one value. For several, repeat {name}= for each.", err=True)
    if dry_run:
        with progress(lambda: ("counting", 0)):
            counts = store.operator.count_erasable(selection)
        each = ", ".join(f"{count:,} of {name}" for name, count in counts.items())
        total = sum(counts.values())
        click.echo(f"Would erase {counted(total, 'item')}: {each}." if total else "No stored item matches.")
        return
    if not yes:
        click.confirm(f"Erase them in stage {stage.name}, for good?", abort=True)
    job = store.operator.erase(selection)
    if wait:
        _follow(store, job)
    else:
        click.echo(f"Began {job}. {stage.status_command} follows it, and then says what it erased.")


def _follow(store: "Store", job: str) -> None:
    line, done = job, 0
    with progress(lambda: (line, done), 100):
        while status := store.operator.job_status(job):
            line = " ".join(map(str.strip, status.lines()))
            done = 100 * status.segments_done // (status.segments or 1)
            time.sleep(1)
    ended = store.operator.ended_erasure(job)
    if not ended or not (ended.items or ended.letters_cleared or ended.letters_dropped):
        raise ShardlineError("nothing was erased: no stored item or dead letter matched. Check the values.")
    click.echo(f"Done; {ended}.")


def _count(store: "Store", selection: "Selection", name: str) -> str:
    """Where a query can tell, so that a slip in a value shows before the question."""
    with suppress(Invalid, NotFound):
        tenant = store.schema.entity(name).tenant
        pairs = [(tenant, selection.tenant)] if tenant and selection.tenant is not None else []
        pairs += [*selection.conditions, ("_limit", str(_MOST_COUNTED))]
        count = store[name].query_text(pairs).count()
        return f" ({count:,}{' or more' * (count == _MOST_COUNTED)})"
    return ""
