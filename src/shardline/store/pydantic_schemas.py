"""What a pydantic model's own schema says: whether it can be spared its checks, and whether it reads what it writes."""

from collections.abc import Iterator, Mapping
from itertools import repeat
from typing import Any

_TYPES = [{"type": name} for name in ("str", "int", "float", "decimal", "bool", "date")]
_TYPES += [{"type": "datetime", "microseconds_precision": "truncate"}]
_HARMLESS_SETTINGS = {
    *("title", "from_attributes", "validate_assignment", "validate_default"),
    *("validate_by_name", "validate_by_alias", "serialize_by_alias"),
}


def is_plain(model: Any) -> bool:
    """False for whatever is not known to leave values of the right types as they are: a validator, a constraint."""
    schema = model.__pydantic_core_schema__
    if schema["type"] != "model" or any(map(schema.get, ("custom_init", "root_model", "post_init"))):
        return False
    members = schema["schema"]
    return (
        schema["config"].keys() <= _HARMLESS_SETTINGS
        and members["type"] == "model-fields"
        and all(_is_only_a_type(member["schema"]) for member in members["fields"].values())
    )


def _is_only_a_type(schema: Mapping[str, Any]) -> bool:
    if schema["type"] in ("default", "nullable"):
        return _is_only_a_type(schema["schema"])
    return schema in (*_TYPES, {"type": "any"}, *({"type": "list", "items_schema": one} for one in _TYPES))


class _AllFields(set[str]):
    """A `model_fields_set` for many instances, as one each would take more time and memory than their values.

    pydantic adds only names that it has already. Anything else would reach the others, so it is refused.
    """

    def add(self, name: str) -> None:
        if name not in self:
            self._refuse()

    def __reduce__(self) -> tuple[Any, ...]:  # so that a copy is a plain set
        return set, (list(self),)

    def _refuse(self, *_: object) -> Any:
        fix = "change that of a model_copy(), and give model_construct() a set() of it"
        raise TypeError(f"the items of a query share their model_fields_set; {fix}")

    clear = discard = pop = remove = update = __ior__ = __iand__ = __isub__ = __ixor__ = _refuse
    difference_update = intersection_update = symmetric_difference_update = _refuse


def constructed(model: Any, values: list[dict[str, Any]]) -> list[Any]:
    """What `model_construct` makes of each, which is slower than validating. They hold every member, in order."""
    instances: list[Any] = list(map(object.__new__, repeat(model, len(values))))
    for slot, column in (
        ("__dict__", values),
        ("__pydantic_fields_set__", repeat(_AllFields(model.model_fields))),
        ("__pydantic_extra__", repeat(None)),
        ("__pydantic_private__", repeat(None)),
    ):
        list(map(object.__setattr__, instances, repeat(slot), column))
    return instances


def one_way_parts(model: Any) -> Iterator[str]:
    """Why values that it holds for a json field would come back as others."""
    waiting = [model.__pydantic_core_schema__]
    while waiting:
        schema = waiting.pop()
        if type(schema) is list:
            waiting += schema
        elif type(schema) is dict:
            waiting += [
                part
                for key, part in schema.items()
                if key not in ("default", "metadata") or "type" not in schema
            ]
            if schema.get("type") == "bytes":
                yield "JSON has no bytes. Hold them as text"
            elif schema.get("type") == "model" and schema["cls"] is not model:
                for name, spec in schema["cls"].model_fields.items():
                    read_as = getattr(spec.validation_alias, "choices", [spec.validation_alias])
                    if spec.serialization_alias not in (None, name, *read_as):
                        yield f"give {schema['cls'].__name__}.{name} an `alias`, and no `serialization_alias` alone"
