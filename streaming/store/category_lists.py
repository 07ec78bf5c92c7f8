"""Which category each number in a stored state belongs to."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b

import msgspec

NO_LIST = 0


class CategoryLists(msgspec.Struct, frozen=True):
    """Sorted lists of category names, each known by its hash."""

    names: dict[int, tuple[str, ...]]
    successor: dict[int, int]
    """The list that a profile takes at its next write: its own categories and the model's, less the excluded."""

    @classmethod
    def for_model(
        cls, known: Iterable[Sequence[str]], categories: Sequence[str], excluded: frozenset[str]
    ) -> "CategoryLists":
        names: dict[int, tuple[str, ...]] = {}
        successor: dict[int, int] = {}
        for old in [(), *map(tuple, known)]:
            new = tuple(sorted({*old, *categories} - excluded))
            names |= {id_of(old): old, id_of(new): new}
            successor |= {id_of(old): id_of(new), id_of(new): id_of(new)}
        return cls(names, successor)


def id_of(names: Sequence[str]) -> int:
    return int.from_bytes(blake2b(msgspec.json.encode(names), digest_size=4).digest()) if names else NO_LIST
