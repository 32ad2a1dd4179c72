"""Run the demo and save its output as demo.svg: `python docs/images/draw_demo.py`."""

import io
import re
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI

from midcourse.cli.demo import run_demo

console = Console(record=True, width=112, file=io.StringIO(), color_system="truecolor", no_color=False)
run_demo(output=console)
picture = console.export_svg(title="midcourse demo", theme=MONOKAI, unique_id="demo")
without_remote_fonts = re.sub(r"@font-face \{.*?\}|<!--.*?-->", "", picture, flags=re.DOTALL)
Path(__file__).with_name("demo.svg").write_text(without_remote_fonts, encoding="utf-8")
