"""Compiles a schema into a catalog. Pure. This is the one place that knows how each storage format names things."""

from functools import partial
from string import ascii_letters

from msgspec.structs import replace

from shardline import names
from shardline.catalog.ids import as_stored, with_attributes, with_ids
from shardline.catalog.model import Catalog, Part, Storage, qualified
from shardline.catalog.renames import with_renames
from shardline.format.keys import END
from shardline.format.paths import TABLE, AccessPath, Placement, Prefixes
from shardline.schema.model import Entity, Index, Schema, sort_names

FORMAT = 2  # of new stages
_FIRST = "+"  # sorts before every id
SORT_KEY_STARTS = f"{_FIRST}_{ascii_letters}"  # of any entity's items, and of none of our own


def first_catalog(schema: Schema, format: int = FORMAT) -> Catalog:
    return with_schema(Catalog(schema, {}, format), schema)


def with_schema(catalog: Catalog, schema: Schema) -> Catalog:
    """A path that the catalog has in its latest generation stays as it is laid out. Any other is laid out anew."""
    catalog = with_names(catalog, schema)
    entities = {name: _storage(catalog, schema, entity) for name, entity in schema.entities.items()}
    return with_readiness(
        replace(catalog, settings=replace(schema, source="", entities={}), entities=entities)
    )


def with_names(catalog: Catalog, schema: Schema) -> Catalog:
    """Still the same entities, with the schema's renames, and an id or an attribute for all that it adds."""
    return with_attributes(with_ids(with_renames(catalog, schema), schema), schema)


def with_readiness(catalog: Catalog) -> Catalog:
    """After a change of its jobs or of what is withdrawn."""
    unready = catalog.unready

    def marked(name: str, path: AccessPath) -> AccessPath:
        return replace(path, ready=unready.isdisjoint([Part(name), Part(name, path.index)]))

    entities = {name: own.with_each_path(partial(marked, name)) for name, own in catalog.entities.items()}
    return replace(catalog, entities=entities)


def laid_out_anew(
    catalog: Catalog, schema: Schema, entities: list[str]
) -> tuple[Catalog, dict[str, Storage]]:
    """The side that a move takes these entities to, with the catalog that knows its prefixes to be taken."""
    wanted, catalog = with_schema(catalog, schema), with_names(catalog, schema)
    placements: dict[Part, Placement] = {}
    others = {}
    for name in entities:
        entity, was, paths = wanted.entities[name].entity, catalog.entities[name], {}
        for index in (None, *entity.indexes.values()):
            part, path = _part_of(entity, index), fresh_path(catalog, schema, entity, index)
            earlier = was.paths.get(path.name)
            if part not in placements:
                catalog, placements[part] = fresh_placement(catalog, part.entity, path.placement)
                if earlier and _partitions(was.entity, earlier) == _partitions(entity, path):
                    most = (index or entity).most_shards
                    placements[part] = placements[part].with_splits_of(earlier.placement, most)
            same = earlier and _order(was.entity, earlier) == _order(entity, path)
            reordered = earlier.reordered if earlier and same else catalog.placements
            paths[path.name] = replace(path, placement=placements[part], reordered=reordered)
        others[name] = Storage(entity, paths)
    return catalog, others


def sort_prefixes(catalog: Catalog, entity: str) -> tuple[str, ...]:
    """How the sort keys of its items start, whatever a move makes of it."""
    return (entity + END,) if catalog.format == 1 else (catalog.ids[entity], _FIRST + catalog.ids[entity])


def outlived_prefixes(catalog: Catalog) -> list[Prefixes]:
    """Of the rollups' earlier generations, which release 0.1.0 left in the tables."""
    stored = (*catalog.entities.values(), *catalog.removed.values(), *catalog.successors.values())
    starts = {
        f"{name}{END}{generation}{END}"
        for name, latest in catalog.generations.items()
        if catalog.format == 1 and name.replace("-", "_").isidentifier()  # no index or `unique`
        for generation in range(latest)
    } - {own.table.placement.prefix for own in stored}
    return [
        pair
        for start in sorted(starts)
        for pair in (
            (start, start.partition(END)[0] + END),
            (names.INTERNAL_PREFIX + start, names.INTERNAL_PREFIX),
        )
    ]


def _partitions(entity: Entity, path: AccessPath) -> object:
    """All that the text of a partition depends on."""
    return path.kind, [(name, path.key_type(entity.fields[name])) for name in path.partition]


def _order(entity: Entity, path: AccessPath) -> object:
    """All that a cursor's position depends on."""
    parts = [(name, entity.fields[name].type) for name in path.sort + path.ties]
    return path.partition, parts, path.descending, path.tie_break


def _part_of(entity: Entity, index: Index | None) -> Part:
    """What has a placement and a generation of its own: a global index, or else the collection."""
    return Part(entity.name, index.name) if index and not index.local else Part(entity.collection)


def fresh_path(catalog: Catalog, schema: Schema, entity: Entity, index: Index | None) -> AccessPath:
    """Laid out by the newest rules that the stage's tables allow. The catalog must be `with_names` of the schema."""
    key, part = index or entity, _part_of(entity, index)
    is_global, own = bool(part.index), catalog.ids[part.entity]
    generation = catalog.generations.get(str(part), 0)
    # Without a number, it could be the start of a format 1 prefix or, after "~", of the keys of our own items.
    numbered = generation or catalog.format == 1 or entity.rollup
    prefix = f"{generation}{own}" if numbered else own
    attributes = catalog.index_attributes[index.name] if index else (names.PARTITION_KEY, names.SORT_KEY)
    ties = tuple(name for name in entity.key if name not in key.partition + key.sort)
    return AccessPath(
        name=index.name if index else TABLE,
        kind="global" if is_global else "local" if index else "table",
        partition=key.partition,
        sort=key.sort,
        partition_attribute=attributes[0] if is_global else names.PARTITION_KEY,
        sort_attribute=attributes[1],
        sort_prefix=_sort_prefix(catalog, entity, index, has_parts=bool(key.sort + ties)),
        placement=Placement(
            prefix, generation, key.shards, schema.table_count, compact=True, fixed=not is_global
        ),
        tie_break="key" if index else None,
        ties=ties,
        packed_dates=bool(index),
        descending=key.descending + tuple(name for name in ties if name in entity.descending),
        held=index.holds if index else None,
    )


def fresh_placement(catalog: Catalog, owner: str, like: Placement) -> tuple[Catalog, Placement]:
    """`like`, under a prefix that no placement has had, with the catalog that knows so.

    `owner` is the collection, or the entity of a global index.
    """
    number = catalog.placements + 1
    placement = replace(like, prefix=f"{number}.{catalog.ids[owner]}", compact=True)
    return replace(catalog, placements=number), placement


def _sort_prefix(catalog: Catalog, entity: Entity, index: Index | None, has_parts: bool) -> str:
    end = "" if has_parts else END  # every sort key ends so
    if index and not index.local:
        return end  # its partitions hold no other entity
    if catalog.format == 1:
        return entity.name + END
    leads = not index and not entity.sort and entity.collection != entity.name
    return _FIRST * leads + catalog.ids[entity.name] + end


def _storage(catalog: Catalog, schema: Schema, entity: Entity) -> Storage:
    earlier = catalog.with_removed.get(entity.name)
    paths: dict[str, AccessPath] = {}
    counted = None
    for index in (None, *entity.indexes.values()):
        path = _new_path(catalog, schema, entity, index)
        if earlier and (was := earlier.paths.get(path.name)) and _shape(was) == _shape(path):
            placement = _widened(was.placement, path) if path.is_global else was.placement
            path = replace(was, held=path.held, placement=placement)
            counted = counted if index else earlier.counted
        elif index:  # its entries lie where the items do
            table = paths[TABLE].placement
            placement = table if index.local else replace(path.placement, tables=table.tables)
            path = replace(path, placement=placement)
        paths[path.name] = path
    fields = dict(entity.fields)
    for name, field in fields.items():
        text = catalog.older_values.get(qualified(entity.name, name))
        fields[name] = replace(field, older=None if text is None else field.type.parse(text))
    return Storage(as_stored(catalog, replace(entity, fields=fields)), paths, counted)


def _shape(path: AccessPath) -> object:
    return path.kind, path.partition, sort_names(path.sort, path.descending), path.placement.generation


def _widened(placement: Placement, wanted: AccessPath) -> Placement:
    """A global index's. Writers keep to the shards that it had, until every reader asks the new ones too."""
    if (shards := wanted.placement.shards) <= placement.shards:
        return placement
    wider = replace(placement, shards=shards, written=placement.used)
    return wider.with_each_split(lambda own: _widened(own, wanted))


def _spread(placement: Placement) -> object:
    return placement.generation, placement.shards, placement.tables


def _new_path(catalog: Catalog, schema: Schema, entity: Entity, index: Index | None) -> AccessPath:
    path = fresh_path(catalog, schema, entity, index)
    if catalog.format == 1:
        prefix = f"{_part_of(entity, index).entity}{END}{path.placement.generation}{END}"
        path = replace(
            path,
            sort_prefix=entity.name + END,
            placement=replace(path.placement, prefix=prefix, compact=False, fixed=False),
            tie_break="hash" if index else None,
            ties=(),
            packed_dates=False,
            descending=(index or entity).descending,
        )
    if not path.is_global:  # it joins its collection, by whichever rules that is laid out
        for other in (*catalog.entities.values(), *catalog.removed.values()):
            placement = other.table.placement
            if other.entity.collection == entity.collection and _spread(placement) == _spread(path.placement):
                return replace(path, placement=placement)
    return path
