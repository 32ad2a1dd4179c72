"""One self-contained page: the data, the chart library and our own script, all inline."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from midcourse._text import clean
from midcourse.policy import Policy
from midcourse.report.outcomes import compare
from midcourse.report.runs import judge
from midcourse.tables import ScoredRun

_SCRIPTS = ("vendor/uPlot.iife.min.js", "assets/words.js", "assets/charts.js", "assets/run.js", "assets/list.js")
_STYLES = ("vendor/uPlot.min.css", "assets/page.css")


def render(runs: Sequence[ScoredRun], title: str, policy: Policy | None = None, policy_name: str = "") -> str:
    judged = [judge(run, policy) for run in runs]
    verifiers = sorted({clean(row.verifier) for run in runs for row in run.rows if row.verifier})
    script = f"/* uPlot\n{_read('vendor/uPlot.LICENSE')}*/\n{_read(*_SCRIPTS)}"
    environment = Environment(
        loader=PackageLoader("midcourse.report", "assets"), autoescape=True, undefined=StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return environment.get_template("page.html").render(
        title=clean(title),
        runs=judged,
        summaries=[each.summary() for each in judged],
        outcomes=compare(judged, policy),
        replayed=sum(each.replayed for each in judged),
        policy_name=clean(policy_name),
        threshold=(policy or Policy()).gate.threshold,
        verifiers=verifiers,
        is_mismatched=bool(policy and policy.fingerprint and set(verifiers) - {policy.fingerprint}),
        script=script,
        # The browser runs only the script with this hash, so no text from a run could ever become code.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=_read(*_STYLES),
    )


def _read(*names: str) -> str:
    return "\n".join(files("midcourse.report").joinpath(name).read_text(encoding="utf-8") for name in names)
