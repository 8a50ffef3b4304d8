"""The answer to a query: streamed, a page at a time, counted, or changed in bulk."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from math import inf
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from msgspec import Raw, Struct
from msgspec.structs import replace

from shardline.catalog.layout import Layout
from shardline.errors import Invalid
from shardline.format.decoder import Decoder
from shardline.read.pages import PAGE_SECONDS, RowList, page_in, stream
from shardline.read.planner import plan
from shardline.read.query import DEFAULT_LIMIT, MAX_LIMIT, Query, parse_query
from shardline.read.scan import Scan
from shardline.read.walk import CollectionWalk, Form, Walk
from shardline.schema.jsontext import to_json
from shardline.schema.model import Entity
from shardline.store.arguments import as_flag, as_rate, as_seconds
from shardline.store.bulk import BulkChange, BulkCounts, BulkKind, Matches
from shardline.store.context import Context
from shardline.store.models import binding_of

M = TypeVar("M")


class Page(Struct, Generic[M], frozen=True):
    items: list[M]  # for a collection, a dict of such lists by entity
    cursor: str | None
    read_units: float
    previous: str | None = None  # a `_cursor` for the page before


class Results(Generic[M]):
    """Nothing is read until it is used. Iterating gives items; for a collection, (entity, item) pairs."""

    def __init__(
        self,
        context: Context,
        name: str,
        pairs: Iterable[tuple[str, Any]],
        text: bool = False,
        model: type[M] | None = None,
    ) -> None:
        self._context, self._name, self._text, self._model = context, name, text, model
        self._pairs = [(key, list(value) if isinstance(value, Iterator) else value) for key, value in pairs]
        self._latest: Walk | Scan | None = None
        self.counts = BulkCounts()  # of the latest update or delete, so far

    @property
    def read_units(self) -> float:
        """What the latest use has cost so far."""
        return self._latest.read_units if self._latest else 0.0

    @property
    def wants_explanation(self) -> bool:
        return self.walk(Decoder.records).query.explain

    def __iter__(self) -> Iterator[M]:
        return chain.from_iterable(self.runs())

    def runs(self) -> Iterator[list[M]]:
        """The same as iterating, but in lists, as they arrive."""
        return self._stream(Decoder.records)

    def json_runs(self) -> Iterator[list[bytes]]:
        """As `runs`, with each item's JSON in its place. A collection's have `entity` and `item`."""
        return (
            [to_json({"entity": name, "item": Raw(text)}) for name, text in run]
            if isinstance(run[0], tuple)
            else run
            for run in self._stream(Decoder.texts)
        )

    def json(self) -> bytes:
        """Every match, as one JSON array."""
        texts = list(chain.from_iterable(self.json_runs())) or [b""]
        texts[0] = b"[" + texts[0]  # so that the whole is copied just once
        texts[-1] += b"]"
        return b",".join(texts)

    def page(self, seconds: float = PAGE_SECONDS) -> Page[M]:
        walk = self.walk(Decoder.records, paged=True)
        rows, end = page_in(RowList, walk, as_seconds("seconds", seconds))
        if not isinstance(walk, CollectionWalk):
            return Page(list(rows), end.cursor, end.read_units, end.previous)
        grouped: Any = {member: [item for name, item in rows if name == member] for member in walk.members}
        return Page(grouped, end.cursor, end.read_units, end.previous)

    def count(self) -> int:
        return sum(map(len, self._stream(None)))

    def explain(self) -> dict[str, Any]:
        return self.walk(Decoder.records).explain()

    def update(
        self,
        *,
        set: Mapping[str, Any] | None = None,
        add: Mapping[str, Any] | None = None,
        remove: Sequence[str] | None = None,
        append: Mapping[str, Any] | None = None,
        discard: Mapping[str, Any] | None = None,
        dry_run: bool = False,
        rate: float | None = None,
    ) -> BulkCounts:
        """Changes each match, if it still matches. Raises PartlyChanged, after changing the rest, if some fail."""
        words = {"set": set, "add": add, "remove": remove, "append": append, "discard": discard}
        return self._change("update", words, dry_run, rate)

    def delete(self, *, dry_run: bool = False, rate: float | None = None) -> BulkCounts:
        """As `update`. `rate` caps write units a second."""
        return self._change("delete", {}, dry_run, rate)

    def walk(self, form: Form | None, paged: bool = False) -> Walk:
        """Plans the query, for rows of any form. With none, they are only counted."""

        def begin(layout: Layout) -> Walk:
            backend, tenant = self._context.backend, self._context.tenant
            members = None if self._model else tenant.members(layout.schema, self._name)
            entities = members or [tenant.entity(layout.schema, self._name)]
            query, row_form = self._with_form(entities[0], self._query(entities), form)
            if paged:
                query = replace(query, limit=query.limit or DEFAULT_LIMIT)
                if (query.limit or 0) > MAX_LIMIT:
                    raise Invalid(f"_limit: a page holds at most {MAX_LIMIT:,} items", "_limit")
            if members:
                return CollectionWalk(backend, layout, members, query, form)
            return Walk(backend, layout, entities[0], query, row_form)

        self._latest = walk = self._context.prepare(begin)
        return walk

    def _stream(self, form: Form | None) -> Iterator[list[Any]]:
        return stream(self.walk(form))

    def _query(self, entities: list[Entity]) -> Query:
        query = parse_query(entities[0], self._pairs, self._text)
        for entity in entities:
            query = replace(query, conditions=self._context.tenant.conditions(entity, query.conditions))
        return query

    def _with_form(self, entity: Entity, query: Query, form: Form | None) -> tuple[Query, Form | None]:
        if not self._model:
            return query, form
        binding = binding_of(entity, self._model).for_reading()
        if form is Decoder.records:
            query = replace(query, etags=binding.takes_etag)
            form = binding.tagged_instances if query.etags else binding.instances
        return replace(query, fields=binding.fields_instead_of(query.fields)), form

    def _change(self, kind: BulkKind, words: Mapping[str, Any], dry_run: object, rate: object) -> BulkCounts:
        def matches(layout: Layout) -> Matches:
            entity = self._context.tenant.entity(layout.schema, self._name)
            if (query := self._query([entity])).explain:
                raise Invalid("_explain: is for reading. A dry run counts what would change", "_explain")
            return self._matches(layout, entity, replace(query, fields=entity.key, etags=False))

        change = BulkChange(self._context, self._name, kind, words)
        self.counts = change.counts
        return change.run(self._context.prepare(matches), as_flag("dry_run", dry_run), as_rate("rate", rate))

    def _matches(self, layout: Layout, entity: Entity, query: Query) -> Matches:
        path = plan(entity, layout.paths(entity.name), query).path
        query = replace(query, consistent=not path.is_global)
        self._latest = walk = Walk(self._context.backend, layout, entity, query, Decoder.records)
        return Matches(query.conditions, stream(walk), may_repeat=bool(walk.plan.path.index))


if TYPE_CHECKING:  # without a model, nothing tells a type checker an entity from a collection

    class PlainPage(Page[Any], frozen=True):
        items: Any  # a list, or a collection's dict of lists

    class PlainResults(Results[Any]):
        def page(self, seconds: float = PAGE_SECONDS) -> PlainPage: ...


class ScanResults(Results[M]):
    """As `Results`, from a scan of every table: in no order, and without pages."""

    _rate = inf

    def paced(self, rate: float | None) -> Self:
        self._rate = as_rate("_rate", rate)
        return self

    def walk(self, form: Form | None, paged: bool = False) -> Walk:
        raise Invalid("a scan has no pages and no plan; iterate over it, or use a query")

    def _stream(self, form: Form | None) -> Iterator[list[Any]]:
        def begin(layout: Layout) -> Scan:
            entity = self._context.tenant.entity(layout.schema, self._name)
            return self._scan(layout, *self._with_form(entity, self._query([entity]), form))

        return iter(self._context.prepare(begin))

    def _matches(self, layout: Layout, entity: Entity, query: Query) -> Matches:
        scan = self._scan(layout, replace(query, consistent=True), Decoder.records)
        return Matches(query.conditions, scan, may_repeat=False)

    def _scan(self, layout: Layout, query: Query, form: Form | None) -> Scan:
        for control, given in (("_sort", query.sort), ("_cursor", query.cursor), ("_explain", query.explain)):
            if given:
                raise Invalid(f"{control}: a scan has no order, no pages and no plan", control)
        self._latest = scan = Scan(self._context.backend, layout, self._name, query, form, self._rate)
        return scan
