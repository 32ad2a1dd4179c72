"""The README and the manual: every Python block runs, and every link leads somewhere."""

import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

from midcourse.telemetry import flush
from midcourse.testing import ScriptedModel
from tests.agents import LOOP, search
from tests.standin import StandIn

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_the_python_blocks_run_in_order_and_the_verifier_never_fails(page, tmp_path, monkeypatch, caplog):
    script = ModuleType("script")
    script.model, script.tools = ScriptedModel(turns=[*LOOP, "1969"]), [search]
    script.messages = [{"role": "user", "content": "Find the launch date."}, {"role": "assistant", "content": "1969"}]
    monkeypatch.setitem(sys.modules, "script", script)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", raising=False)
    text = page.read_text()
    with StandIn() as server:
        for name, url in {"OPENAI": server.url, "ANTHROPIC": server.root}.items():
            monkeypatch.setenv(f"{name}_BASE_URL", url)
            monkeypatch.setenv(f"{name}_API_KEY", "none")
        for block in BLOCK.finditer(text):
            padding = "\n" * text.count("\n", 0, block.start(1))  # So that a traceback names the page's line.
            exec(compile(padding + block[1], page, "exec"), vars(script))
        assert flush()
    assert [record.message for record in caplog.records if record.name == "midcourse"] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), anchor
