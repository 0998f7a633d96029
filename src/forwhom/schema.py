"""What a model file holds. Each part declares, beside its code, its name and fields in the file.

The declared names are the format; classes and attributes may be renamed freely. A field that older
files lack needs a default. Any other change needs a new format and a migration.

Kernels check no index, so a part that they index by has a method `check`, which reading calls.
"""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

_PARTS: dict[str, tuple[type, dict[str, str]]] = {}
_NAMES: dict[type, str] = {}
_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "frozenset": frozenset, "dict": dict}


def stored[Class: type](name: str, fields: str, /, **renamed: str) -> Callable[[Class], Class]:
    """Declare a dataclass or named tuple. `renamed` maps a field in the file to its attribute."""

    def declare(kind: Class) -> Class:
        attributes = {field: field for field in fields.split()} | renamed
        if wrong := set(attributes.values()) ^ set(inspect.signature(kind).parameters):
            raise TypeError(f"{kind.__name__} and its stored fields differ in {sorted(wrong)}.")
        _PARTS[name], _NAMES[kind] = (kind, attributes), name
        return kind

    return declare


def require(*conditions: Any) -> None:
    """Each is a truth, or an array of them."""
    if not all(each is True or np.all(each) for each in conditions):
        raise ValueError("The parts of the model do not fit together.")


def require_array(array: Any, dtype: Any, *shape: int | None) -> None:
    """Just as a kernel was compiled for it. None is any length."""
    require(isinstance(array, np.ndarray))
    require(array.dtype == dtype, array.flags.c_contiguous)
    require(all(wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)))


def encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """As JSON, in which an array is its position in `arrays`."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if name := _NAMES.get(type(value)):
        fields = {key: encode(getattr(value, own), arrays) for key, own in _PARTS[name][1].items()}
        return {"part": name, "fields": fields}
    if type(value) in _COLLECTIONS.values():
        items = value.items() if isinstance(value, dict) else value
        ordered = sorted(items) if isinstance(value, frozenset) else list(items)
        return {type(value).__name__: encode(ordered, arrays)}
    return [encode(item, arrays) for item in value] if isinstance(value, list) else value


def decode(value: Any, read_array: Callable[[int], np.ndarray]) -> Any:
    match value:
        case list():
            return [decode(item, read_array) for item in value]
        case {"array": number}:
            return read_array(number)
        case {"part": name, "fields": dict(fields)}:
            kind, own = _PARTS[name]
            part = kind(**{own[key]: decode(item, read_array) for key, item in fields.items()})
            if hasattr(part, "check"):
                part.check()
            return part
        case dict():
            ((collection, items),) = value.items()
            return _COLLECTIONS[collection](decode(items, read_array))
    return value
