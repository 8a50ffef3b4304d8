"""Reads a file as records of one entity, checked against its schema. It needs no deployed stage."""

import shlex
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from typing import Any

from msgspec import Struct

from shardline import names
from shardline.errors import Invalid
from shardline.files.blocks import Block
from shardline.files.dynamodb_json import untagged_cell
from shardline.files.headers import (
    field_called,
    folded,
    is_among,
    match_columns,
    names_a_version,
    stand_in_name,
    without,
)
from shardline.files.ids import IdBasis, RowIds
from shardline.files.json_reader import repeated_name
from shardline.files.numbers import NumberCheck
from shardline.files.options import NULL_CELL, ReadOptions
from shardline.files.own_tables import OwnRows
from shardline.files.source import Source, blamed
from shardline.files.values import MAX_EPOCH_SECONDS, adapted, advice, epoch_of, looks_like_value
from shardline.files.versions import LatestChanges
from shardline.schema.model import Entity
from shardline.schema.records import Checked, Columns, check_columns, parse_value, with_sources
from shardline.schema.types import DATE, DATETIME, INT, JSON, NUMERIC, STRING, shown
from shardline.write.runs import delete_fields

_MAX_UNKNOWN = 100
_NO_HEADER_FIX = "If its first line is a row, name the columns with --columns A,B,..."


class Chunk(Struct):
    block: Block
    checked: Checked  # its positions are the block's
    filled: set[str]  # the fields that a column or a flag gives
    ignored: list[str]  # columns that are no field
    skipped: int  # in an export of Shardline's own tables: tombstones, and the items of other entities
    outdated: int  # in an incremental export: changes older than one already read
    has_generated_ids: bool


def read_chunks(
    entity: Entity,
    source: Source,
    latest: LatestChanges | None = None,
    own: OwnRows | None = None,
    now: float = 0,
    basis: IdBasis | None = None,
) -> Generator[Chunk, None, None]:
    """An incremental export's deletes are given only with `latest`, which keeps them in order."""
    own, basis = own or OwnRows(entity.name), basis or IdBasis.of(entity, source.options)
    first = basis.reading(source.options)
    as_first_read = _values_in(entity, source.read_with(first) if first != source.options else None, own)
    with RowIds(entity, source, basis, now) as ids, closing(source.blocks()) as blocks:
        reading = _Reading(entity, source, own)
        for block in blocks:
            lines, known_by = next(as_first_read, ((), None))
            if latest or not block.deletes:
                with blamed(source.name):
                    outdated = latest.outdated(block.versions) if latest else []
                    chunk = reading.chunk(block, outdated, ids, known_by if lines == block.lines else None)
                yield chunk


def _values_in(
    entity: Entity, source: Source | None, own: OwnRows
) -> Iterator[tuple[Sequence[int], Columns]]:
    """Each block's lines, and its values by field."""
    if source:
        reading = _Reading(entity, source, own)
        for block in source.blocks():
            yield block.lines, reading.given(block, reading.matches(block), {})


class _Reading:
    def __init__(self, entity: Entity, source: Source, own: OwnRows) -> None:
        self._own = own
        self._entity, self._source, self._options = entity, source, source.options
        # A generated time would give a row another key in each run.
        self._timed = {f.name for f in entity.generated if f.generate == "created"} & entity.origins(
            entity.key
        )
        self._constants = _parsed_constants(entity, source.options)
        whole = {field.name for field in entity.fields.values() if field.type is INT}
        keys = entity.origins([*entity.key, *chain.from_iterable(entity.unique)])
        self._numbers = NumberCheck(source.options, lambda name: name in keys or names_a_version(name), whole)
        self._header_is_checked = False
        # Int fields that count as seconds since 1970.
        times = [field for field in entity.fields.values() if field.type in (DATE, DATETIME)]
        clocks = [field.source[0] for field in times if len(field.source) == 1]
        clocks += [entity.expires.field] if entity.expires else []
        self._clocks = [name for name in clocks if entity.fields[name].type is INT]

    def matches(self, block: Block) -> dict[str, list[int]]:
        kept = zip(
            without(self._source.columns(block), self._options.ignore), self._columns(block), strict=True
        )
        return match_columns([own and name for own, name in kept], self._entity.fields)

    def chunk(self, block: Block, outdated: list[int], ids: RowIds, known_by: Columns | None) -> Chunk:
        """Generated ids follow from `known_by`, or else from the block's values."""
        entity, columns, matches = self._entity, self._columns(block), self.matches(block)
        if not self._header_is_checked and block.names and names.SORT_KEY not in block.names:
            self._check_header(block, columns, matches)
            self._header_is_checked = True
        wanted = delete_fields(entity) if block.deletes else None
        needed = with_sources(entity, wanted) if wanted else entity.fields
        matches = {
            field: found[:1] if block.has_header else found
            for field, found in matches.items()
            if field in needed and field not in self._constants
        }
        errors: dict[int, Invalid] = {}
        given = self.given(block, matches, errors)
        foreign = self._own.foreign(block)
        errors |= dict.fromkeys(passed_over := {*foreign, *outdated}, Invalid(""))
        for name in () if wanted else self._timed:
            cause = Invalid(f"{name}: missing, and a load cannot generate a time that is part of the key")
            values = given.get(name, [None] * len(block.lines))
            errors = {position: cause for position, value in enumerate(values) if value is None} | errors
        occasion, before = ids.occasion(known_by or given), ids.total_changes
        checked = check_columns(entity, given, len(block.lines), block.cells, wanted, errors, occasion)
        for error in errors.values():  # their frames would keep the block's values alive
            error.__traceback__ = error.__context__ = None
        checked.errors = {
            position: self._with_advice(error, block, given, position)
            for position, error in checked.errors.items()
            if position not in passed_over
        }
        used = {column for found in matches.values() for column in found}
        # An empty margin of a sheet is no column, nor in an export what only other entities' items have.
        is_own_table = names.SORT_KEY in block.names
        ignored = [
            name
            for column, name in enumerate(() if block.deletes else columns)
            if column not in used and name
            if not (is_own_table or name == stand_in_name(column))
            or self._has_data(block, column, name, foreign)
        ]
        counts = len(foreign), len(passed_over) - len(foreign)
        return Chunk(block, checked, set(given), ignored, *counts, ids.total_changes > before)

    def _columns(self, block: Block) -> list[str]:
        """Under the fields' present names, unless another column has that."""
        columns = self._source.columns(block)
        if names.SORT_KEY in block.names:
            columns = [self._own.columns.get(name, name) for name in columns]
        aliases = {folded(old): name for old, name in self._entity.aliases.items()}
        free = {
            old: name for old, name in aliases.items() if not (block.has_header and is_among(name, columns))
        }
        return [name if name in self._entity.fields else free.get(folded(name), name) for name in columns]

    def given(self, block: Block, matches: dict[str, list[int]], errors: dict[int, Invalid]) -> Columns:
        """Each field's values, for the schema to check."""
        given: Columns = {}
        numbers: Columns = {}
        for name, found in matches.items():
            if (field := self._entity.fields[name]).source and not block.deletes:
                continue
            spellings = [self._source.values(block, column, field.type is STRING) for column in found]
            values = _merged_spellings(name, spellings, errors)
            if field.type is JSON and block.cells:
                for position, fault in enumerate(map(repeated_name, values)):
                    if fault:
                        errors.setdefault(position, fault.within(name))
            if field.type.nested and block.may_hold_tags:
                cells, values = values, [cell and untagged_cell(cell) for cell in values]
                cause = f"{name}: DynamoDB's type tags removed. --format csv keeps them"
                block.altered[cause] += sum(old != new for old, new in zip(cells, values, strict=True))
            given[name] = adapted(field, values, block.cells, self._options, errors)
            if block.cells and field.type in NUMERIC:
                numbers[name] = given[name]
            elif field.type is INT and given[name] is not values:  # text in a typed file
                numbers[name] = [value if type(value) is str else None for value in values]
        for name, doubts in self._numbers.doubts(numbers, block).items():
            for position, cell in enumerate(numbers[name] if doubts else ()):
                if cell in doubts:
                    errors.setdefault(position, Invalid(f"{name}: {doubts[cell]}"))
        for name in self._clocks:
            _refuse_smaller_units(name, given.get(name, ()), errors)
        for name, (text, value) in self._constants.items():
            given[name] = [text if block.cells else value] * len(block.lines)
        return given

    def _check_header(self, block: Block, columns: Sequence[str], matches: dict[str, list[int]]) -> None:
        entity, fields = self._entity, self._entity.fields.values()
        needed = [
            field.source[0] if field.source else field.name
            for field in fields
            if (field.is_needed or field.name in self._timed)
            and (block.has_header or field.name in entity.key)
        ]
        given = {*matches, *self._constants, *(f.name for f in fields if f.default is not None)}
        given |= {field.name for field in entity.generated} - self._timed
        if missing := [name for name in dict.fromkeys(needed) if name not in given]:
            role = "key" if set(missing) <= set(entity.key) else "required"
            role += " fields" if missing[1:] else " field"
            found = ", ".join(map(shown, columns[:12])) + (", ..." if columns[12:] else "")
            fix = f"Rename a column, or give every row one value with --set {missing[0]}=VALUE"
            if is_among(missing[0], self._options.ignore):
                fix = f"Take {missing[0]} out of --ignore"
            elif block.header_line and any(map(looks_like_value, block.names)):
                fix = _NO_HEADER_FIX
            elif block.cells:
                fix = f"Rename the columns or add --set {missing[0]}=VALUE" if matches else _NO_HEADER_FIX
                fix += ". If every file has a header, --skip 1 --columns renames them, and --skip N passes over a title"
            elif not block.has_header and not matches:
                fix += ", or say where the rows are with --records"
            raise Invalid(f"no column for the {role} {', '.join(missing)}; it has {found}. {fix}.")
        for field, numbers in matches.items():
            first, *others = (columns[column] for column in numbers)
            if block.has_header and others and (first != field or others[0] == field):
                raise Invalid(
                    f"the columns {first!r} and {others[0]!r} both mean {field}. Rename or remove one."
                )

    def _with_advice(self, error: Invalid, block: Block, given: Columns, position: int) -> Invalid:
        fix, value = None, given[error.field][position] if error.field in given else None
        if block.deletes and error.field and value is None:
            fix = "This row is a delete, and has that only in an export of new and old images"
        elif error.field in given:
            fix = advice(error.field, kind := self._entity.fields[error.field].type, value)
            if value is None and kind is STRING and block.cells and NULL_CELL in block.original(position):
                fix = f"If {NULL_CELL} is its text, add --null ''"
        return Invalid(f"{error}. {fix}", error.field) if fix else error

    def _has_data(self, block: Block, column: int, name: str, foreign: set[int]) -> bool:
        values = enumerate(self._source.values(block, column, False))
        return not name.startswith(names.INTERNAL_PREFIX) and any(
            value is not None and position not in foreign for position, value in values
        )


def check_all_columns_known(entity: Entity, source: Source, chunks: Iterable[Chunk]) -> None:
    """A column that is no field, beside a field that no column fills, may be that field under another name.

    A row replaces its whole item, so the field would be lost. Without a header it takes all rows to tell.
    """
    unfilled = {name for name, field in entity.fields.items() if not (field.source or field.generate)}
    unknown: dict[str, None] = {}
    expected = (*source.options.ignore, *source.options.constants, names.ETAG_KEY)
    for chunk in chunks:
        if len(chunk.block.lines) > chunk.skipped and not chunk.block.deletes:
            unfilled -= chunk.filled
            if len(unknown) < _MAX_UNKNOWN:
                others = (name for name in chunk.ignored if not is_among(name, expected))
                unknown |= dict.fromkeys(islice(others, _MAX_UNKNOWN))
            if not unfilled or chunk.block.has_header:
                break
    if unfilled and unknown:
        fix = f"If not, add --ignore {shlex.quote(','.join(unknown))}"
        fix = _NO_HEADER_FIX if not chunk.filled and chunk.block.header_line else fix
        raise Invalid(
            f"{source.name}: no column fills {', '.join(sorted(unfilled))}, and no field takes "
            f"{', '.join(map(shown, unknown))}. If one is the other, rename it, or stored items would lose the "
            f"field. {fix}."
        )


def _parsed_constants(entity: Entity, options: ReadOptions) -> dict[str, tuple[str, Any]]:
    """Each as a cell and as a value."""
    constants = {}
    with blamed("--set"):
        for name, text in options.constants.items():
            if (field := field_called(entity, name)).source:
                raise Invalid(f"{field.name} is derived from {field.source[0]}")
            if field.name in constants:
                raise Invalid(f"{field.name} is given twice, in two spellings")
            constants[field.name] = text, parse_value(field, text, text=True)
    return constants


def _refuse_smaller_units(field: str, values: Sequence[Any], errors: dict[int, Invalid]) -> None:
    for position, value in enumerate(values):
        if (
            len(str(value)) >= len(str(MAX_EPOCH_SECONDS))
            and (epoch := epoch_of(value) or "epoch") != "epoch"
        ):
            cause = f"{field}: {value} is too large for seconds since 1970"
            fix = f"Make the field a datetime, and add --date-format {epoch}"
            errors.setdefault(position, Invalid(f"{cause}. {fix}"))


def _merged_spellings(
    field: str, spellings: list[Sequence[Any]], errors: dict[int, Invalid]
) -> Sequence[Any]:
    """JSON rows may each spell a name in their own way."""
    if len(spellings) == 1:
        return spellings[0]
    merged = []
    for position, values in enumerate(zip(*spellings, strict=True)):
        present = [value for value in values if value is not None]
        if any(value != present[0] for value in present[1:]):
            cause = f"{field}: is given twice, in two spellings. Leave one out with --ignore"
            errors.setdefault(position, Invalid(cause))
        merged.append(present[0] if present else None)
    return merged
