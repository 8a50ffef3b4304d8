"""`shardline status`, and the short commands that look after a stage."""

import click

from shardline.cli.options import Stage, field_values, on_stage, yes_option


@click.command()
@on_stage
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def status(stage: Stage, as_json: bool) -> None:
    """Show queue depth, dead letters and backfills."""
    from shardline.schema.jsontext import to_json

    report = stage.open().operator.status()
    click.echo(to_json(report) if as_json else "\n".join(report.lines()))


@click.command()
@on_stage
def redrive(stage: Stage) -> None:
    """Send dead letters to the queue again.

    Each keeps its first time, so it never undoes a later write. Those that the deployed schema still
    refuses stay where they are, and make the exit status 1.
    """
    result = stage.open().operator.redrive()
    if not (result.sent or result.left or result.unseen):
        click.echo("There are no dead letters.")
        return
    click.echo(f"Dead letters sent again: {result.sent:,}")
    if result.left:
        click.echo(f"Still bad, and left in the dead-letter queue: {result.left.total():,}")
        for reason, count in result.left.most_common(20):
            click.echo(f"{count:>8,}  {reason}")
    if result.unseen:
        fix = "Run this again in ten minutes"
        click.echo(f"Not seen: about {result.unseen:,}, which another reader may be holding. {fix}.")
    if result.left or result.unseen:
        raise click.exceptions.Exit(1)


@click.command()
@click.argument("rollup")
@on_stage
@click.option(
    "--lose-expired", is_flag=True, help="Go ahead although expired items can no longer be counted."
)
def rebuild(rollup: str, stage: Stage, lose_expired: bool) -> None:
    """Count a rollup afresh from its source's items.

    The present counts answer until the new ones are complete.
    """
    stage.open().operator.rebuild(rollup, lose_expired)
    click.echo(f"Rebuilding {rollup}. It is done once {stage.status_command} no longer lists it.")


@click.command()
@click.argument("entity")
@click.argument("values", metavar="FIELD=VALUE...", nargs=-1, callback=field_values)
@click.option("--shards", type=click.IntRange(2), required=True, help="How many the partition is to have.")
@click.option("--index", help="Split a partition of this global index, and not of the table.")
@on_stage
def split(entity: str, values: dict[str, str], shards: int, index: str | None, stage: Stage) -> None:
    """Spread one partition over more shards now, ahead of a known peak.

    Give a value for each partition field. The entity's or the index's shards must be a range.
    """
    stage.open().operator.split(entity, values, shards, index)
    click.echo(
        f"Splitting. It has taken effect once {stage.status_command} shows neither a move nor new shards."
    )


@click.command()
@click.argument("name", required=False)
@on_stage
@yes_option
def sweep(name: str | None, stage: Stage, yes: bool) -> None:
    """Delete the data of a removed entity or field.

    NAME is ENTITY or ENTITY.FIELD. Without it, this lists what has been removed and awaits a sweep.
    """
    operator = stage.open().operator
    known = operator.sweepable()
    if name is None:
        none = f"Nothing awaits a sweep. {stage.status_command} lists any that is under way."
        click.echo("\n".join(known) or none)
        return
    if name in known and not yes:
        click.confirm(f"Delete all that is stored of {name} in stage {stage.name}, for good?", abort=True)
    operator.sweep(name)
    click.echo(f"Sweeping {name}. It is gone once {stage.status_command} no longer lists it.")
