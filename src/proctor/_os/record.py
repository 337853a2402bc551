"""A base for typed records that costs nothing to import, unlike `dataclasses` and `typing`."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing_extensions import Self, dataclass_transform
else:

    def dataclass_transform():
        return lambda cls: cls


@dataclass_transform()
class Record:
    """A subclass declares its fields as a dataclass does."""

    def __init_subclass__(cls) -> None:
        type.__setattr__(cls, "__match_args__", tuple(cls.__annotations__))

    def __init__(self, *values: object, **named: object) -> None:
        vars(self).update(zip(self._names(), values, strict=False), **named)

    def _names(self) -> tuple[str, ...]:
        names: tuple[str, ...] = vars(type(self))["__match_args__"]
        return names

    def values(self) -> tuple[object, ...]:
        return tuple(getattr(self, name) for name in self._names())

    def replace(self, **changes: object) -> Self:
        return type(self)(*self.values(), **changes)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.values() == self.values()

    def __repr__(self) -> str:
        return f"{type(self).__name__}{self.values()!r}"
