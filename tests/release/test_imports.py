import ast
import subprocess
import sys
from pathlib import Path

import midcourse

PACKAGE = Path(midcourse.__file__).parent
LAYERS = [
    {"_bookmarks", "_plans", "_settings", "_text", "errors", "records"},
    {"ledger", "tables", "trajectory"},
    {"monitors"},
    {"events", "policy", "verifiers"},
    {"calibration", "recording", "selection", "telemetry", "testing"},
    {"logs", "report", "rewards", "supervisor"},
    {"graphs"},
    {"middleware", "proxy"},
    {"__init__"},
    {"cli"},
]
HEIGHT = {part: height for height, layer in enumerate(LAYERS) for part in layer}


def imported_parts(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{file} has a relative import"
            names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
            yield from ([*name.split("."), "__init__"][1] for name in names if name.split(".")[0] == "midcourse")


def test_imports_run_one_way():
    upward = [
        f"{file.relative_to(PACKAGE)} imports {other}"
        for file in PACKAGE.rglob("*.py")
        for part in [file.relative_to(PACKAGE).parts[0].removesuffix(".py")]
        for other in imported_parts(file)
        if other != part and HEIGHT[other] >= HEIGHT[part]
    ]
    assert upward == []


def test_provider_sdks_and_extras_are_imported_only_when_used():
    script = "import sys; from midcourse import *; from midcourse.cli import app; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "midcourse.supervisor" in loaded
    assert loaded.isdisjoint({"openai", "anthropic", "ctranslate2", "huggingface_hub", "scipy", "sklearn", "uvicorn"})
