"""What one transaction does to one group. Pure: the caller reads, and commits on condition."""

from collections.abc import Mapping
from secrets import randbits
from typing import Any

from msgspec.structs import replace

from shardline.format.router import Address
from shardline.rollups.contributions import Contribution, Position
from shardline.rollups.items import GroupItems
from shardline.rollups.recipe import Values
from shardline.table.actions import EXISTS, Action, ConditionCheck, Delete, Put, unchanged
from shardline.write.item_write import stamp_in


class GroupUpdate:
    """Before `actions` is called, each extreme in `lost` must be looked up and given to `found`."""

    def __init__(self, items: GroupItems, stored: Mapping[Address, Any], now: float) -> None:
        self.items = items
        self.applied: set[str] = set()  # items; the other changes were applied before, or overtaken
        self.dropped_ranks: set[Address] = set()
        self._now = now
        self._actions: list[Action] = []
        self._stamp, self.totals = items.total_from(stored.get(items.group.address))
        removed: list[Values] = []
        added: list[Values] = []
        for change in items.group.changes:
            address = items.contribution_address(change.item)
            last = items.contribution_from(stored[address]) if address in stored else None
            if change.source is None:
                position = change.position.following(last.position if last else None)
            else:
                position = self._follow_hint(change, last, stored.get(change.source))
            if position is None:
                continue
            self.applied.add(change.item)
            contribution = items.contribution_item(replace(change, position=position), now)
            self._actions.append(Put(address, contribution, unchanged(str(last.position) if last else None)))
            old = last.values if last else None
            if old != change.values:
                removed += [] if old is None else [old]
                added += [] if change.values is None else [change.values]
                self._rank(change.item, old or {}, change.values or {})
        self._moves_total = bool(removed or added)
        self.lost = self.totals.change(items.recipe, removed, added)

    def found(self, field: str, value: Any, holders: int, rank: Address | None = None) -> None:
        known = self.totals.measures[field].known
        if rank and value not in known:
            # A query can see half of another worker's transaction, which may be deleting this very rank.
            self._actions.append(ConditionCheck(rank, EXISTS))
        known[value] = max(known.get(value, 0), holders)

    def actions(self) -> list[Action]:
        if not self._moves_total:
            return self._actions
        self.totals.trim(self.items.recipe)
        total = self.items.total_item(self.totals, self._now)
        return [*self._actions, Put(self.items.group.address, total, unchanged(self._stamp))]

    def _follow_hint(self, hint: Contribution, last: Contribution | None, source: Any) -> Position | None:
        assert hint.source
        # Until its backfill is done, a rollup must record even that an item is in no group of it.
        if (last.values if last else None) == hint.values and (last or self.items.complete):
            return None
        self._actions.append(ConditionCheck(hint.source, unchanged(stamp_in(source))))
        return replace(last.position if last else hint.position, mark=randbits(32) + 1)

    def _rank(self, item: str, old: Values, new: Values) -> None:
        for field in self.items.recipe.ranked:
            if old.get(field) == new.get(field):
                continue
            if field in old:
                address = self.items.rank_address(field, old[field], item)
                self.dropped_ranks.add(address)
                self._actions.append(Delete(address))
            if field in new:
                address = self.items.rank_address(field, new[field], item)
                self._actions.append(Put(address, self.items.rank_item(address, new[field])))
