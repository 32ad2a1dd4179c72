"""Small real graphs, and checks on their threads."""

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from midcourse import VerifierMiddleware
from midcourse.graphs import VerificationState, VerifierNodes, route
from midcourse.testing import ScriptedModel

TASK = {"messages": [("user", "Find the launch date.")]}
THREAD = {"configurable": {"thread_id": "1"}}


def search(query: str) -> str:
    """Search the archive."""
    return f"Results for {query}"


def searches(count):
    return [("search", {"query": f"clue {number}"}) for number in range(count)]


LOOP = [("search", {"query": "launch"})]


def parallel(*calls):
    return AIMessage("", tool_calls=[{"name": n, "args": a, "id": f"p{i}"} for i, (n, a) in enumerate(calls)])


class CountingModel(ScriptedModel):
    """Keeps the messages of each call."""

    prompts: list = []  # noqa: RUF012 (pydantic copies the default)

    def _generate(self, messages, *args, **kwargs):
        self.prompts.append(messages)
        return super()._generate(messages, *args, **kwargs)


def as_model(turns):
    return ScriptedModel(turns=turns) if isinstance(turns, list) else turns


def agent(turns, verifier, *, tools=(search,), others=(), saver=None, response_format=None, **options):
    middleware = [VerifierMiddleware(verifier, **options), *others]
    return create_agent(
        as_model(turns), tools, middleware=middleware, checkpointer=saver, response_format=response_format
    )


class State(MessagesState, VerificationState):
    pass


def hand_built(turns, verifier, *, saver=None, state=State, **options):
    model, nodes = as_model(turns), VerifierNodes(verifier, **options)
    graph = StateGraph(state)
    graph.add_node("agent", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode([search]))
    graph.add_node("monitor", nodes.monitor)
    graph.add_node("gate", nodes.gate)
    graph.add_edge(START, "agent")
    graph.add_conditional_edges("agent", tools_condition, {"tools": "tools", END: "gate"})
    graph.add_edge("tools", "monitor")
    for node in ("monitor", "gate"):
        graph.add_conditional_edges(node, route, {"continue": "agent", "end": END})
    return graph.compile(checkpointer=saver)


def actions(verification):
    return [(decision["step"], decision["action"]) for decision in verification["decisions"]]


def values(verification):
    return [score["value"] for score in verification["scores"]]


def feedback_in(messages):
    return [message.text for message in messages if message.type == "human" and message.name == "midcourse"]


def assert_valid(messages):
    """Providers demand that each call's result comes straight after it."""
    waiting = set()
    for message in messages:
        if message.type == "tool":
            assert message.tool_call_id in waiting
            waiting.remove(message.tool_call_id)
        else:
            assert not waiting
            waiting = {call["id"] for call in getattr(message, "tool_calls", ())}
    assert not waiting
