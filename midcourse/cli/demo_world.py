"""The demo's files, tools and three tasks. No tool runs code or leaves the folder, so any model may hold them."""

import csv
import gzip
import sqlite3
import tomllib
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from langchain_core.tools import BaseTool, StructuredTool, ToolException

from midcourse.records import Action

_FILES = {
    "settings.toml": 'host = "localhost"\nport = "eighty"\n',
    "orders.csv": "item,quantity\nbolts,40\nhinges,twelve\nscrews,250\n",
    "customers.csv.gz": "<html>This download has expired.</html>\n",
}


class Scenario(NamedTuple):
    """`turns` script the agent. `expected` lists the decisions, other than "continue", that they should earn."""

    title: str
    task: str
    turns: Sequence[str | tuple[str, dict[str, Any]]]
    expected: Sequence[Action]


SCENARIOS = (
    Scenario(
        "A healthy run",
        "Fix settings.toml so that the config check passes.",
        [
            ("check_config", {}),
            ("read_file", {"name": "settings.toml"}),
            ("edit_file", {"name": "settings.toml", "old": '"eighty"', "new": "80"}),
            ("check_config", {}),
            "The port was a word. It is now 80, and the check passes.",
        ],
        ["accept"],
    ),
    Scenario(
        "A stuck run",
        "Restore the customer list from its backup, customers.csv.gz.",
        [("restore_backup", {"name": "customers.csv.gz"})],
        ["retry", "retry", "halt"],
    ),
    Scenario(
        'A false "done"',
        "Import orders.csv into the database.",
        [
            ("import_orders", {"name": "orders.csv"}),
            "Done. All the orders are in the database.",
            ("edit_file", {"name": "orders.csv", "old": "twelve", "new": "12"}),
            ("import_orders", {"name": "orders.csv"}),
            "I mended line 3, and all 3 orders are imported.",
        ],
        ["retry", "accept"],
    ),
)


class Workspace:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        for name, text in _FILES.items():
            (folder / name).write_text(text, encoding="utf-8")

    def tools(self) -> list[BaseTool]:
        methods = (self.read_file, self.edit_file, self.check_config, self.restore_backup, self.import_orders)
        return [StructuredTool.from_function(method, handle_tool_error=True) for method in methods]

    def read_file(self, name: str) -> str:
        """Show a text file."""
        return self._path(name).read_text(encoding="utf-8", errors="replace")

    def edit_file(self, name: str, old: str, new: str) -> str:
        """Replace the first `old` in a file with `new`."""
        text = self.read_file(name)
        if old not in text:
            return f"Edit failed: {name} does not contain {old}."
        self._path(name).write_text(text.replace(old, new, 1), encoding="utf-8")
        return f"Saved {name}."

    def check_config(self) -> str:
        """Check that settings.toml is valid."""
        try:
            port = tomllib.loads(self.read_file("settings.toml")).get("port")
        except tomllib.TOMLDecodeError as error:
            return f"Check failed: {error}."
        if not isinstance(port, int):
            return f"Check failed: port must be a number, not {port!r}."
        return "Check passed: settings.toml is valid."

    def restore_backup(self, name: str) -> str:
        """Unpack a gzipped backup."""
        backup = self._path(name)
        try:
            size = backup.with_suffix("").write_bytes(gzip.decompress(backup.read_bytes()))
        except gzip.BadGzipFile:
            return "Restore failed: not a gzip file."
        return f"Restored {size} bytes."

    def import_orders(self, name: str) -> str:
        """Load a CSV file of items and quantities into the database."""
        orders = list(csv.reader(self.read_file(name).splitlines()))[1:]
        for line, order in enumerate(orders, 2):
            if len(order) != 2 or not order[1].isdecimal():
                return f"Import failed: bad quantity on line {line}."
        with closing(sqlite3.connect(self._folder / "shop.db")) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS orders (item TEXT PRIMARY KEY, quantity INTEGER)")
            database.executemany("REPLACE INTO orders VALUES (?, ?)", orders)
        return f"Imported {len(orders)} orders successfully."

    def _path(self, name: str) -> Path:
        if name not in _FILES:
            raise ToolException(f"There is no file {name}. The files are {', '.join(_FILES)}.")
        return self._folder / name
