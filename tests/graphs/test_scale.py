"""Crashes, concurrency and storage."""

import asyncio
import json
import os
import signal
import sqlite3
import subprocess
import sys
import uuid
from contextlib import closing

import pytest
from blockbuster import blockbuster_ctx
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite import SqliteSaver

from midcourse import Score, Usage
from midcourse.testing import ScriptedModel, ScriptedVerifier
from tests.agents import LOOP, TASK, THREAD, actions, agent, searches, values


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_another_process_resumes_a_killed_run_with_its_scores_and_budget(kind, tmp_path, request):
    database = str(tmp_path / "runs.db")
    if kind == "postgres":
        database = os.environ.get("MIDCOURSE_TEST_POSTGRES") or pytest.skip("set MIDCOURSE_TEST_POSTGRES to a URL")
    command = [sys.executable, "-m", "tests.graphs.worker", database, uuid.uuid4().hex]
    environment = {**os.environ, "LANGGRAPH_STRICT_MSGPACK": "true"}

    def work(job):
        return subprocess.run([*command, job], env=environment, cwd=request.config.rootpath, capture_output=True)

    assert work("start").returncode == -signal.SIGKILL
    resumed = work("resume")
    assert resumed.stderr == b""
    verification = json.loads(resumed.stdout)
    assert values(verification) == [0.6] * 4 + [0.7] * 5
    assert actions(verification) == [(3, "retry"), (6, "retry"), (9, "halt")]


def test_200_concurrent_runs_keep_their_own_state_and_never_block_the_loop():
    class ByTask(ScriptedModel):
        def _generate(self, messages, *args, **kwargs):
            number = int(messages[0].text)
            turns = LOOP if number % 10 == 0 else [*searches(number % 3), f"answer {number}"]
            return ScriptedModel(turns=turns)._generate(messages)

    async def score(run):
        await asyncio.sleep(int(run.task) % 7 / 1000)
        return 0.6 + int(run.task) / 1000

    graph = agent(ByTask(turns=[]), score)

    async def run_all():
        with blockbuster_ctx("midcourse"):
            return await asyncio.gather(*(graph.ainvoke({"messages": [str(number)]}) for number in range(200)))

    records = [result["verification"] for result in asyncio.run(run_all())]
    assert len({record["run_id"] for record in records}) == 200
    for number, record in enumerate(records):
        steps, status = (9, "halted") if number % 10 == 0 else (number % 3 + 1, "accepted")
        assert (values(record), record["status"]) == ([0.6 + number / 1000] * steps, status)


def stored_bytes(path, build):
    with SqliteSaver.from_conn_string(str(path)) as saver:
        build(saver).invoke(TASK, THREAD)
    with closing(sqlite3.connect(path)) as database:
        sizes = (
            "SELECT sum(length(checkpoint) + length(metadata)) FROM checkpoints",
            "SELECT sum(length(value)) FROM writes",
        )
        return sum(database.execute(query).fetchone()[0] for query in sizes)


@pytest.mark.parametrize("result_chars", [10, 1000])
def test_checkpoints_of_a_50_step_run_grow_by_at_most_15_percent(tmp_path, result_chars):
    def search(query: str) -> str:
        """Search the archive."""
        return query.ljust(result_chars)

    model = ScriptedModel(turns=[*searches(50), AIMessage("1969")])
    verifier = ScriptedVerifier([Score(2 / 3, usage=Usage(1, 9000, 8000, 1))])
    bare = stored_bytes(tmp_path / "a.db", lambda saver: create_agent(model, [search], checkpointer=saver))
    watched = stored_bytes(tmp_path / "b.db", lambda saver: agent(model, verifier, tools=[search], saver=saver))
    print(f"checkpoints are {watched / bare - 1:.1%} larger")
    assert bare < watched <= bare * 1.15
