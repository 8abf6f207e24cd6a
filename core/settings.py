"""Frozen, self-checking settings, changed by dotted keys from TOML files, `--set` or Python."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.fields import FieldInfo

from tagbed.core.arguments import as_path
from tagbed.core.errors import InputError, choose, unknown
from tagbed.core.tables import Row


class Section(BaseModel):
    """A group of settings. Give each a `Field` with its limits and a description that names its unit and source."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def entries(self) -> Iterator[tuple[str, Any, FieldInfo]]:
        """The dotted key, value and declaration of each setting, nested sections included."""
        for name, field in type(self).model_fields.items():
            value = getattr(self, name)
            if isinstance(value, Section):
                yield from ((f"{name}.{key}", inner, declared) for key, inner, declared in value.entries())
            else:
                yield name, value, field

    @lru_cache(maxsize=64)  # noqa: B019
    def record(self) -> Row:
        """This section's own numbers as one record of floats, for a kernel."""
        numbers = {name: value for name, value in self if isinstance(value, int | float)}
        return np.array(tuple(numbers.values()), [(name, "f8") for name in numbers])[()]

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A copy with other values, given by dotted keys or nested tables."""
        values = self.model_dump()
        known = [key for key, _, _ in self.entries()]
        for key, value in flatten(changes).items():
            *sections, name = choose("setting", key, known).split(".")
            place = values
            for section in sections:
                place = place[section]
            place[name] = value
        return self.checked(values)

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        """The settings with these nested values, or an error that names the first bad one."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            key, reason = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
            if first["type"] == "extra_forbidden":
                schema = cls.model_json_schema()
                sections = (schema, *schema.get("$defs", {}).values())
                names = [name for section in sections for name in section.get("properties", ())]
                if (name := str(first["loc"][-1])) in names:
                    raise InputError(f"setting {key}: {name} belongs in another table, or above the first") from None
                raise unknown("setting", name, names) from None
            given = "" if isinstance(first["input"], dict) else f" = {first['input']!r}"
            raise InputError(f"setting {key}{given}: {reason}" if key else reason) from None


def flatten(nested: Mapping[str, Any]) -> dict[str, Any]:
    """Nested tables as dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}.{inner}": leaf for inner, leaf in flatten(value).items()}
        else:
            flat[key] = value
    return flat


def read_toml(path: Path) -> dict[str, Any]:
    """The tables of a TOML file in UTF-8."""
    try:
        return tomllib.loads(as_path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from None


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Changes typed as KEY=VALUE. A value is TOML, and a bare word is text."""
    changes = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"a setting is written KEY=VALUE, not {assignment!r}")
        try:
            changes[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            changes[key] = text
    return changes
