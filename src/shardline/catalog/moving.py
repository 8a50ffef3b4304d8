"""The steps of a move, and the sweeps that follow them, as changes of the catalog. Pure."""

from collections.abc import Iterable
from math import ceil

from msgspec.structs import replace

from shardline import names
from shardline.catalog.compile import with_readiness
from shardline.catalog.model import Catalog, Job, Storage
from shardline.format.paths import Placement
from shardline.schema.records import with_sources

MOVE = "move"  # the name of a move's job, in each of its steps
GROWTH = "index shards"  # and of the job that lets writers use new ones. Whoever adds shards begins it anew


def flipped(catalog: Catalog) -> Catalog:
    """Readers change sides. It also undoes a flip, since both sides are whole until the move ends."""
    move, id = catalog.move, catalog.version + 1
    assert move
    entities = catalog.entities | move.others
    jobs = {}
    for name, job in catalog.jobs.items():
        if job.part and job.part.index and job.part.index not in entities[job.part.entity].paths:
            continue
        # A scan's place in the old keys says nothing of the new.
        jobs[name] = replace(job, id=id) if scanned_by(catalog, name) in move.others else job
    jobs[MOVE] = replace(jobs[MOVE], kind="flip", id=id, segments=0)
    left = replace(move, step="flip", others={name: catalog.entities[name] for name in move.others})
    return with_readiness(replace(catalog, entities=entities, move=left, jobs=jobs))


def flip_limit(catalog: Catalog, now: float, missed: int = 0) -> int:
    """The first leaves time to copy a small table."""
    return ceil(now + catalog.timing.settle * (4 << 2 * missed))


def extended(catalog: Catalog, now: float) -> Catalog:
    """With more time for the flip, and a further scan for the items that fall due in it."""
    move = catalog.move
    assert move
    limits = move.flip_limits or (move.began,)
    limits += (flip_limit(catalog, now, len(limits)),)
    return replace(catalog, move=replace(move, flip_limits=limits)).with_job(MOVE, "copy", move.segments)


def ended(catalog: Catalog) -> Catalog:
    """Writers leave the other side, which is then swept. Before a flip, that undoes the move."""
    move = catalog.move
    assert move
    if move.step == "flip" and not move.split:
        left = {name: _keys_only(own) for name, own in move.others.items() if own.entity.publish}
        catalog = replace(catalog, left=catalog.left | left)
    name = sweep_of_split(move.partition) if move.split else ""
    following = without_job(replace(catalog, move=None), MOVE)
    return with_sweep(following, move.others.values(), move.segments, name, move.split)


def _keys_only(own: Storage) -> Storage:
    entity, table = own.entity, own.table
    fields = {name: entity.fields[name] for name in sorted(with_sources(entity, entity.key))}
    bare = replace(entity, fields=fields, indexes={}, unique=(), expires=None, newest_by=None)
    return Storage(bare, {table.name: replace(table, placement=replace(table.placement, splits={}))})


def placed(catalog: Catalog, collection: str, placement: Placement) -> dict[str, Storage]:
    """A collection's entities as they would be stored with another placement."""
    return {
        name: replace(
            own,
            paths={n: p if p.is_global else replace(p, placement=placement) for n, p in own.paths.items()},
        )
        for name, own in catalog.entities.items()
        if own.entity.collection == collection
    }


def sweep_of_split(partition: str) -> str:
    return f"sweep of split partition {partition}"


def succeeded(catalog: Catalog, rollup: str) -> Catalog:
    """A rollup's next generation takes over from the one that has answered meanwhile."""
    successors = dict(catalog.successors)
    entities, segments = catalog.entities | {rollup: successors.pop(rollup)}, catalog.jobs[rollup].segments
    following = without_job(replace(catalog, entities=entities, successors=successors), rollup)
    return with_sweep(following, [catalog.entities[rollup]], segments)


def with_sweep(
    catalog: Catalog, left: Iterable[Storage], segments: int, name: str = "", split: str = ""
) -> Catalog:
    """With a job that deletes all that is stored so. Its keys are never used again."""
    stored, id = list(left), catalog.version + 1
    prefixes = [own.table.prefixes for own in stored]
    # A rollup also has its contributions and ranks.
    prefixes += [
        (names.INTERNAL_PREFIX + own.table.placement.prefix, names.INTERNAL_PREFIX)
        for own in stored
        if own.entity.rollup
    ]
    owners = dict.fromkeys(own.entity.name for own in stored)
    copies = "old copies of " * (owners.keys() <= catalog.entities.keys())
    name = name or f"sweep {id} of {copies}{', '.join(owners)}"[:200]
    job = Job("sweep", id, segments, prefixes=tuple(prefixes), split=split)
    return replace(catalog, jobs=catalog.jobs | {name: job}) if stored else catalog


def without_job(catalog: Catalog, name: str) -> Catalog:
    return with_readiness(
        replace(catalog, jobs={other: job for other, job in catalog.jobs.items() if other != name})
    )


def reserving(entity: str) -> str:
    """The name of the job that reserves the unique values of an entity's stored items."""
    return f"unique values of {entity}"


def scanned_by(catalog: Catalog, name: str) -> str | None:
    """The entity whose current items a job goes through, if it is one."""
    job = catalog.jobs[name]
    if job.kind == "rollup":
        rollup = (catalog.successors.get(name) or catalog.entities[name]).entity.rollup
        return rollup.of if rollup else None
    return job.part.entity if job.part else job.entity
