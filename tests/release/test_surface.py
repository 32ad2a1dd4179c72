"""Programs written against a release keep working. A line of `surface.txt` may gain a parameter, but never lose one.

After adding to the surface, pin it with `python -m tests.release.test_surface`.
"""

import importlib
import inspect
import re
import typing
from pathlib import Path

import typer

from midcourse import SetupError
from midcourse.cli import app
from midcourse.testing import ScriptedModel

PINNED = Path(__file__).with_name("surface.txt")
REFERENCE = Path(__file__).parents[2] / "docs" / "reference.md"
SUBMODULES = ("calibration", "graphs", "logs", "monitors", "rewards", "selection", "tables", "telemetry", "testing")
PUBLIC_MODULES = ["midcourse", *(f"midcourse.{name}" for name in SUBMODULES)]


def exports():
    for module in map(importlib.import_module, PUBLIC_MODULES):
        yield from ((module.__name__, name, getattr(module, name)) for name in module.__all__)


def spell(function):
    """Names, kinds and plain defaults. Annotations and other defaults print differently between versions."""
    parts = []
    for each in inspect.signature(function).parameters.values():
        if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) and "*" not in parts:
            parts.append("*")
        if typing.get_origin(each.annotation) is typing.Unpack:
            parts += [f"{name}=..." for name in typing.get_args(each.annotation)[0].__annotations__]
        elif each.default is each.empty:
            parts.append(f"**{each.name}" if each.kind is each.VAR_KEYWORD else each.name)
        else:
            is_plain = isinstance(each.default, str | int | float | None)
            parts.append(f"{each.name}={each.default!r}" if is_plain else f"{each.name}=...")
    return f"({', '.join(part for part in parts if part != 'self')})"


def lines_for(path, thing):
    if inspect.isclass(thing) and (
        issubclass(thing, dict | ScriptedModel) or thing is SetupError
    ):  # Not our constructors.
        yield f"{path} {sorted(thing.__annotations__)}"
    else:
        yield path + spell(thing)
    ours = [base for base in getattr(thing, "__mro__", ()) if base.__module__.startswith("midcourse")]
    for name in sorted({name for base in ours for name in vars(base) if not name.startswith(("_", "model_"))}):
        member = getattr(thing, name, None)
        if any(hasattr(base, name) for base in thing.__mro__ if base not in ours):
            continue  # A hook that LangChain calls.
        if isinstance(member, property):
            yield f"{path}.{name}"
        elif inspect.isroutine(member):
            yield f"{path}.{name}{spell(member)}"


def surface():
    for module, name, thing in exports():
        yield from lines_for(f"{module}.{name}", thing)
    for name, command in typer.main.get_command(app).commands.items():
        yield f"midcourse {name} {' '.join(parameter.opts[0] for parameter in command.params)}"


def test_public_names_signatures_and_flags_are_the_pinned_ones():
    assert list(surface()) == PINNED.read_text().splitlines()


def test_the_reference_lists_every_public_name():
    listed = set(re.findall(r"`(\w+)`", REFERENCE.read_text()))
    assert {name for _, name, _ in exports()} - listed == set()


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in surface()))
