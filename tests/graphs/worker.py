"""One worker process: `python -m tests.graphs.worker DATABASE THREAD start|resume`. It prints the run's record."""

import json
import os
import signal
import sys

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver

from midcourse.testing import ScriptedVerifier
from tests.agents import LOOP, TASK, agent

database, thread_id, job = sys.argv[1:]
searches = 0


def search(query: str) -> str:
    """Search the archive."""
    global searches
    searches += 1
    if job == "start" and searches == 5:
        os.kill(os.getpid(), signal.SIGKILL)
    return "nothing"


with (PostgresSaver if database.startswith("postgres") else SqliteSaver).from_conn_string(database) as saver:
    saver.setup()
    verifier = ScriptedVerifier([0.6 if job == "start" else 0.7])
    graph = agent(LOOP, verifier, tools=[search], saver=saver)
    result = graph.invoke(
        TASK if job == "start" else None, {"configurable": {"thread_id": thread_id}}, durability="sync"
    )
    print(json.dumps(result["verification"]))
