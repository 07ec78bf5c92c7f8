"""Which category each number in a stored state belongs to."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b

import msgspec

NO_LAYOUT = 0


class CategoryLists(msgspec.Struct, frozen=True):
    """A layout is a sorted list of category names, known by a hash of that list."""

    names: dict[int, tuple[str, ...]]
    successor: dict[int, int]
    """The layout that a profile takes at its next write: its own categories and the model's, less the excluded."""

    @classmethod
    def for_model(
        cls, known: Iterable[Sequence[str]], categories: Sequence[str], excluded: frozenset[str]
    ) -> "CategoryLists":
        names: dict[int, tuple[str, ...]] = {}
        successor: dict[int, int] = {}
        for old in [(), *map(tuple, known)]:
            new = tuple(sorted({*old, *categories} - excluded))
            names |= {layout_id(old): old, layout_id(new): new}
            successor |= {layout_id(old): layout_id(new), layout_id(new): layout_id(new)}
        return cls(names, successor)


def layout_id(names: Sequence[str]) -> int:
    return int.from_bytes(blake2b(msgspec.json.encode(names), digest_size=4).digest()) if names else NO_LAYOUT
