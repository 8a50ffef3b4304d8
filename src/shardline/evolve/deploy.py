"""The steps that change a stage's catalog: the guard, publishing, and rebuilding a rollup. Each may be repeated."""

from collections.abc import Callable

from msgspec.structs import replace

from shardline import names
from shardline.catalog.compile import first_catalog, with_names
from shardline.catalog.model import Catalog, Resources, Timing
from shardline.errors import Invalid, NotFound, ShardlineError, Unavailable
from shardline.evolve import moves, sweeps, transitions
from shardline.evolve.compare import compare, erasure_in_the_way
from shardline.evolve.kinds import SchemaChange
from shardline.evolve.template import template_values
from shardline.jobs.tasks import change_catalog, only_awaits_index, start_jobs
from shardline.schema.model import Schema, choices
from shardline.table.backend import Backend
from shardline.table.facts import TableFacts, facts_of, index_shapes

# An emulator answers in order and never throttles, so no write is long on its way.
EMULATOR_TIMING = Timing(lease=1.0, settle=4.0, refilter=0.0)
_STREAM_CLOCK_ERROR_SECONDS = 60


class Refused(ShardlineError):
    def __init__(self, changes: list[SchemaChange], stage: str) -> None:
        lines = ["the schema change is refused.", *map(str, changes)]
        if stage == names.LOCAL_STAGE:
            lines.append("Or run `shardline local --fresh`, which starts with no data.")
        super().__init__("\n  ".join(lines))
        self.changes = changes


def changes_to(backend: Backend, schema: Schema, importing: bool = False) -> list[SchemaChange]:
    """What deploying a schema would change. Nothing, if the stage is not deployed."""
    if (stored := backend.catalogs.read()) is None:
        return []
    return compare(stored, schema, _facts(backend, stored, schema), importing)


def guard(
    backend: Backend, schema: Schema, creating: bool, rolling_back: Callable[[], bool]
) -> dict[str, str]:
    """Runs before the tables change, and returns the `template_values`. Raises Refused."""
    refused = [change for change in changes_to(backend, schema, creating) if change.refused]
    if refused and not rolling_back():
        raise Refused(refused, schema.stage)
    if (stored := backend.catalogs.read()) and not creating:
        _check_free(stored, schema)
        _leave_tables(backend, schema)
        _withdraw(backend, schema)
    return template_values(stored, schema)


def publish(
    backend: Backend, schema: Schema, resources: Resources, timing: Timing, creating: bool = False
) -> None:
    """Runs last. When it returns, every client follows the schema."""
    first = replace(first_catalog(schema), resources=resources, timing=timing)
    if backend.catalogs.read() is None:
        _check_imported_tables(backend, first.schema)
        if backend.catalogs.publish(first):
            return

    def following(stored: Catalog) -> Catalog:
        _check_free(stored, schema)
        facts = _facts(backend, stored, schema)
        catalog = transitions.published(stored, schema, facts, backend.now())
        if creating:  # while these tables had no stack, nothing read their streams
            exact = [name for name, of in schema.source_by_rollup.items() if not schema.entities[of].expires]
            catalog = transitions.rebuilding(catalog, exact, facts, whole=False)
        if schema.rollups and not stored.schema.rollups:  # the streams hold a day of earlier changes
            catalog = replace(catalog, rollups_since=int(backend.now()) - _STREAM_CLOCK_ERROR_SECONDS)
        return replace(catalog, resources=resources, timing=timing)

    if not creating:
        _withdraw(backend, schema)
    before, after = backend.catalogs.change(following)
    start_jobs(backend, before, after, after.jobs)  # unfinished ones too, in case their tasks are lost
    _outlast_leases(backend, before)


def rebuild(backend: Backend, rollup: str, lose_expired: bool = False) -> None:
    """Starts a rollup afresh from its source's items."""

    def following(stored: Catalog) -> Catalog:
        schema = moves.heading_for(stored).schema
        if rollup not in (rollups := schema.source_by_rollup):
            known = choices(rollup, rollups) if rollups else "the deployed schema has none"
            raise NotFound(f"unknown rollup {rollup!r}; {known}")
        if schema.entities[source := rollups[rollup]].expires and not lose_expired:
            raise Invalid(
                f"{rollup} counts expired items of {source}, which a rebuild cannot find again. "
                "Pass --lose-expired to rebuild it from those that are still stored."
            )
        return transitions.rebuilding(stored, [rollup], _facts(backend, stored, schema))

    change_catalog(backend, following)


def sweep(backend: Backend, name: str) -> None:
    def following(stored: Catalog) -> Catalog:
        return sweeps.swept(stored, name, _facts(backend, stored, stored.schema).segments)

    change_catalog(backend, following)


def _check_free(stored: Catalog, schema: Schema) -> None:
    """A split is short, so a deploy that moves items waits for it."""
    if stored.move and stored.move.split and moves.to_move(with_names(stored, schema), schema):
        raise Unavailable("a partition is being split; deploy again once `shardline status` shows it done")
    if name := erasure_in_the_way(stored, schema):
        raise Unavailable(f"{name} is under way; deploy again once `shardline status` shows it done")


def _leave_tables(backend: Backend, schema: Schema) -> None:
    """Undoing a higher `tables.count` takes tables out of the stack, which no client may be using by then."""
    stored = backend.catalogs.read()
    if stored and schema.table_count < stored.settings.table_count:
        if change_catalog(backend, lambda stored: moves.turned(with_names(stored, schema), schema)).move:
            raise Unavailable("the move to more tables is being undone")
        backend.scheduler.sleep(stored.timing.settle)


def _check_imported_tables(backend: Backend, schema: Schema) -> None:
    """A first deploy that failed leaves tables without a catalog, whose indexes may be keyed by other names."""
    found = index_shapes(backend.tables)
    for name, index in schema.physical_indexes.items():
        wanted = index.key_attributes[1], set(index.attributes or ())
        if found.get(name, wanted) != wanted:
            raise ShardlineError(
                f"the tables of {schema.stack} are left from a deploy that never finished, and their index "
                f"{name} does not fit this one. Delete them, and deploy again."
            )


def _withdraw(backend: Backend, schema: Schema) -> None:
    """Takes readers off the indexes that are about to go, and gives back those that a failed deploy took."""
    before, after = backend.catalogs.change(
        lambda stored: transitions.withdrawn(stored, schema, _facts(backend, stored, schema))
    )
    # By the catalog alone, and not by what changed, since an earlier try may have got this far.
    start_jobs(backend, before, after, [name for name, one in after.jobs.items() if only_awaits_index(one)])
    if after.withdrawn:
        _outlast_leases(backend, before)


def _outlast_leases(backend: Backend, catalog: Catalog) -> None:
    backend.scheduler.sleep(catalog.timing.lease * 1.1)


def _facts(backend: Backend, stored: Catalog, schema: Schema) -> TableFacts:
    # The deploy's role covers the new schema's tables, and only the old schema's exist.
    return facts_of(backend.tables, min(stored.schema.table_count, schema.table_count))
