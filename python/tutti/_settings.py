"""Settings, from keyword arguments to tutti's text."""

from collections.abc import Mapping

from tutti import _native
from tutti._errors import ArgumentError

Value = str | int | float | bool


def text_of(settings: str, named: Mapping[str, Value]) -> str:
    lines = [settings]
    for name, value in named.items():
        if not name.isidentifier() or any(character in str(value) for character in "'\r\n"):
            raise ArgumentError(f"the setting {name!r} cannot be {value!r}", "setting")
        lines.append(f"{name}='{value}'")
    return "\n".join(lines)


def setting(name: str) -> str:
    """The value that a setting would have on joining, from the environment, a file or its default."""
    return _native.setting(name)
