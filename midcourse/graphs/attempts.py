"""A graph that runs whole attempts in parallel, and keeps the best."""

import logging
import operator
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Annotated, Any

from langchain_core.runnables import Runnable
from langgraph.errors import GraphBubbleUp
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer, Overwrite

from midcourse._plans import Plan, wait
from midcourse._text import clean
from midcourse.errors import RejectedError, SetupError
from midcourse.graphs._runtime import as_node, keep_off_stream
from midcourse.graphs.state import KEY, read_key, read_ledger
from midcourse.records import Usage
from midcourse.selection import Selection
from midcourse.selection.choice import PIVOTS, check_count, choose
from midcourse.trajectory import FEEDBACK_SOURCE, as_message
from midcourse.verifiers import BaseVerifier, VerifierLike, as_verifier

logger = logging.getLogger("midcourse")

_Attempt = Mapping[str, Any]


class _Outcome(MessagesState):
    structured_response: Any
    verification: dict[str, Any]
    selection: dict[str, Any]


class _State(_Outcome):
    attempts: Annotated[dict[str, _Attempt], operator.or_]


def attempts_graph(
    agents: Sequence[Runnable[Any, Any]],
    verifier: VerifierLike,
    *,
    pivots: int = PIVOTS,
    checkpointer: Checkpointer = None,
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """A graph that gives its `messages` to every agent at once, and ends with the best attempt's.

    An attempt that its own middleware or nodes halt or reject is out, and so is one that raises. Every attempt's
    tools run for real, so they must be read-only or each have a sandbox of their own.

    Args:
        agents: One for each attempt, such as `[agent] * 4`.
        pivots: As for `select`.
    """
    if not isinstance(agents, Sequence) or not agents or not all(isinstance(agent, Runnable) for agent in agents):
        raise TypeError("`agents` takes a list with one compiled agent for each attempt, such as [agent] * 4.")
    check_count("pivots", pivots)
    names = [f"attempt_{index}" for index in range(len(agents))]
    graph = StateGraph(_State, input_schema=MessagesState, output_schema=_Outcome)
    for name, agent in zip(names, agents, strict=True):
        graph.add_node(name, as_node("attempt", partial(_attempt, name, agent)))
        graph.add_edge(START, name)
    graph.add_node("select", as_node("select", partial(_select, names, as_verifier(verifier), pivots)))
    graph.add_edge(names, "select")
    return graph.compile(checkpointer, name="attempts")


def _attempt(name: str, agent: Runnable[Any, Any], state: Any) -> Plan[dict[str, Any]]:
    request = {"messages": list(state["messages"])}
    try:
        result = yield from wait(partial(agent.invoke, request), partial(agent.ainvoke, request))
    except (GraphBubbleUp, SetupError):
        raise
    except Exception as error:
        logger.warning("%s failed, and is left out.", name, exc_info=True)
        record = error.verification if isinstance(error, RejectedError) else {}
        return {"attempts": {name: {"error": clean(f"{type(error).__name__}: {error}"), KEY: record}}}
    if (messages := read_key(result, "messages")) is None:
        raise SetupError(f"The agent of {name} returned no `messages`.")
    given = {message.id for message in state["messages"]}
    attempt = {
        "messages": [message for message in map(as_message, messages) if message.id not in given],
        "structured_response": read_key(result, "structured_response"),
        KEY: read_key(result, KEY) or {},
    }
    return {"attempts": {name: attempt}}


def _select(names: Sequence[str], verifier: BaseVerifier, pivots: int, state: Any) -> Plan[dict[str, Any]]:
    attempts: list[_Attempt] = [state["attempts"][name] for name in names]
    ended = [index for index, attempt in enumerate(attempts) if "error" not in attempt]
    if not ended:
        raise RuntimeError("Every attempt failed. " + " ".join(dict.fromkeys(each["error"] for each in attempts)))
    contenders = [index for index in ended if _status(attempts[index]) not in ("halted", "rejected")]
    if contenders:
        runs = [attempts[index]["messages"] for index in contenders]
        selection = yield from choose(state["messages"], runs, verifier, pivots=pivots)
    else:
        contenders = [max(ended, key=lambda index: _best_answer_score(attempts[index]))]
        selection = Selection(index=0, verified=False, ranking=(0,), scores=(None,), cause="none_passed")
    winner = attempts[contenders[selection.index]]
    for message in winner["messages"]:
        if message.name == FEEDBACK_SOURCE:
            keep_off_stream(message.id)
    return {
        "messages": winner["messages"],
        "structured_response": winner["structured_response"],
        KEY: winner[KEY],
        "selection": _report(attempts, contenders, selection),
        "attempts": Overwrite({}),
    }


def _report(attempts: Sequence[_Attempt], contenders: Sequence[int], selection: Selection) -> dict[str, Any]:
    scores = dict(zip(contenders, selection.scores, strict=True))
    ledgers = filter(None, map(read_ledger, attempts))
    return {
        "index": contenders[selection.index],
        "verified": selection.verified,
        "margin": selection.margin,
        "cause": selection.cause,
        "attempts": [
            {"status": _status(attempt), "score": scores.get(index), "error": attempt.get("error")}
            for index, attempt in enumerate(attempts)
        ],
        "usage": asdict(sum((ledger.usage for ledger in ledgers), Usage()) + selection.usage),
    }


def _status(attempt: _Attempt) -> str:
    return str(attempt[KEY].get("status", "failed" if "error" in attempt else "unverified"))


def _best_answer_score(attempt: _Attempt) -> float:
    ledger = read_ledger(attempt)
    return (ledger.best_attempt.score or 0) if ledger and ledger.best_attempt else -1
