"""The next catalog after each step of a deploy. Pure. Whoever stores it raises its version.

These take any pair of schemas, refused ones too, since a rollback must always go through.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from shardline.catalog.compile import laid_out_anew, with_names, with_readiness, with_schema
from shardline.catalog.model import Catalog, Job, Move, Part
from shardline.catalog.moving import GROWTH, MOVE, flip_limit, placed
from shardline.evolve import moves, succession
from shardline.evolve.history import History
from shardline.evolve.uniques import with_unique_jobs
from shardline.schema.model import Schema
from shardline.table.facts import TableFacts


def withdrawn(stored: Catalog, new: Schema, facts: TableFacts) -> Catalog:
    """Still the old schema, but readers avoid the indexes that `new` drops, while writers keep them whole."""
    history = History(stored, new)
    leaving = tuple(
        part
        for part in history.leaving
        if part.index
        and not (part.entity in new.entities and part.index in new.entities[part.entity].indexes)
    )
    return with_readiness(replace(stored, jobs=stored.jobs | _resumed(history, facts), withdrawn=leaving))


def published(present: Catalog, new: Schema, facts: TableFacts, now: float) -> Catalog:
    stored = moves.turned(with_names(present, new), new)
    moving = moves.to_move(stored, new) if stored.move is None else moves.still_to_flip(stored)
    every = stored.stored_entities
    waiting = {name: moves.interim(stored, every[name], new.entities[name]) for name in moving}
    catalog = _applied(succession.promoted(stored), replace(new, entities=new.entities | waiting), facts)
    if moving:
        catalog = _with_move(catalog, new, moving, facts, now)
    elif (move := catalog.move) and move.split and move.others:  # its other side follows the deploy too
        own = next(iter(move.others.values()))
        catalog = replace(
            catalog, move=replace(move, others=placed(catalog, own.entity.collection, own.table.placement))
        )
    if begun := [name for name in new.published if name not in stored.schema.published]:
        catalog = replace(catalog, published_since=catalog.published_since | dict.fromkeys(begun, int(now)))
    if new.table_count != stored.settings.table_count:
        catalog = replace(catalog, receipt_tables=stored.receipt_tables or stored.settings.table_count)
    catalog = succession.settled(stored, catalog, facts.segments)
    if _growing(catalog) - _growing(stored):
        catalog = catalog.with_job(GROWTH, "growth")
    return with_unique_jobs(present, catalog, facts.segments)


def rebuilding(stored: Catalog, rollups: Iterable[str], facts: TableFacts, whole: bool = True) -> Catalog:
    """Unless they are `whole`, these rollups do not answer meanwhile."""
    catalog = _rebuilding(succession.promoted(stored), rollups, facts)
    return succession.settled(stored, catalog, facts.segments, () if whole else rollups)


def _applied(stored: Catalog, new: Schema, facts: TableFacts) -> Catalog:
    """With a schema that the stored items suit as they are."""
    history = History(stored, new)
    jobs = {name: job for name, job in stored.jobs.items() if _goes_on(job, history)}
    jobs |= _resumed(history, facts)
    for part in history.arriving:
        jobs.pop(_sweep_of(part), None)
        if part.index and Part(part.entity) in history.arriving:
            continue  # a rollup's backfill writes its index keys too
        if new.entities[part.entity].rollup or part.entity in history.entities:
            jobs |= _backfill(stored, part, facts.segments)
        elif facts.awaited(new, part):
            jobs |= _backfill(stored, part, 0)
    for part in history.leaving:
        stays = part.entity in new.entities and Part(part.entity) not in history.arriving
        if part.index and stays and part not in history.arriving:
            attributes = stored.entities[part.entity].paths[part.index].key_attributes
            jobs[_sweep_of(part)] = Job(
                "attributes", stored.version + 1, facts.segments, entity=part.entity, attributes=attributes
            )
    # A rollup that goes leaves a clean generation behind, for an entity that may take its name.
    gone = [part for part in history.leaving if not part.index]
    catalog = replace(
        history.stored,
        jobs=jobs,
        withdrawn=(),
        generations=_raised(stored, {*gone, *history.arriving}),
        ledger=history.next_ledger,
        older_values=history.older_values,
    )
    catalog = replace(with_schema(catalog, new), removed=history.next_removed)
    # The ledger alone is no change, since `History` adds the deployed fields to it. So the same schema leaves
    # an earlier release's catalog as its clients can read it.
    return stored if replace(catalog, ledger=stored.ledger) == stored else catalog


def _with_move(catalog: Catalog, new: Schema, moving: list[str], facts: TableFacts, now: float) -> Catalog:
    if move := catalog.move:  # the side to come follows whatever else this deploy changes
        followed = with_schema(catalog.overlaid(move.others), new).entities
        return replace(catalog, move=replace(move, others={name: followed[name] for name in moving}))
    catalog, others = laid_out_anew(catalog, new, moving)
    move = Move("mirror", int(now), others, facts.segments, flip_limits=(flip_limit(catalog, now),))
    catalog = replace(catalog, move=move).with_job(MOVE, "copy", facts.segments)
    return _rebuilding(catalog, succession.needing_ranks(catalog), facts)


def _rebuilding(catalog: Catalog, rollups: Iterable[str], facts: TableFacts) -> Catalog:
    parts = [
        Part(name, index) for name in rollups for index in (None, *catalog.schema.entities[name].indexes)
    ]
    jobs = {name: job for name, job in catalog.jobs.items() if job.part not in parts}
    for part in parts:
        if not part.index:  # its backfill writes its index keys too
            jobs |= _backfill(catalog, part, facts.segments)
    return with_schema(replace(catalog, jobs=jobs, generations=_raised(catalog, parts)), catalog.schema)


def _goes_on(job: Job, history: History) -> bool:
    return job.part in history.staying if job.part else not job.entity or job.entity in history.new.entities


def _resumed(history: History, facts: TableFacts) -> dict[str, Job]:
    """Indexes that a failed deploy withdrew. Writers never left them, but DynamoDB may be making them anew."""
    stored = history.stored
    jobs: dict[str, Job] = {}
    for part in stored.withdrawn:
        if part in history.staying and str(part) not in stored.jobs and facts.awaited(history.new, part):
            jobs |= _backfill(stored, part, 0)
    return jobs


def _growing(catalog: Catalog) -> set[object]:
    sides = [*catalog.entities.values(), *catalog.successors.values(), *catalog.other_side.values()]
    return {
        (path.name, path.placement.prefix, path.placement.shards)
        for own in sides
        for path in own.paths.values()
        if path.placement.written
    }


def _backfill(stored: Catalog, part: Part, segments: int) -> dict[str, Job]:
    return {str(part): Job("index" if part.index else "rollup", stored.version + 1, segments, part)}


def _sweep_of(part: Part) -> str:
    return f"sweep of index {part}"


def _raised(stored: Catalog, parts: Iterable[Part]) -> dict[str, int]:
    return stored.generations | {str(part): stored.generations.get(str(part), 0) + 1 for part in parts}
