"""One run, written as each source would log it."""

import json

from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage, messages_to_dict

SYSTEM, TASK, THOUGHT, ANSWER = "Be brief.", "What is the weather in Zürich and Bern?", "I will look.", "Rain, sun."
CALLS = [("a", {"city": "Zürich"}, "rain"), ("b", {"city": "Bern"}, "sun")]

LANGCHAIN = [
    SystemMessage(SYSTEM),
    HumanMessage(TASK),
    AIMessage(THOUGHT, tool_calls=[{"name": "weather", "args": args, "id": key} for key, args, _ in CALLS]),
    *(ToolMessage(result, tool_call_id=key) for key, _, result in CALLS),
    AIMessage(ANSWER),
]
FUNCTIONS = {key: {"name": "weather", "arguments": json.dumps(args)} for key, args, _ in CALLS}
OPENAI = [
    {"role": "system", "content": SYSTEM},
    {"role": "user", "content": TASK},
    {
        "role": "assistant",
        "content": THOUGHT,
        "function_call": None,
        "tool_calls": [{"id": key, "type": "function", "function": call} for key, call in FUNCTIONS.items()],
    },
    *({"role": "tool", "tool_call_id": key, "content": result} for key, _, result in reversed(CALLS)),
    {"role": "assistant", "content": ANSWER, "tool_calls": None},
]
RESPONSES = [
    {"role": "developer", "content": SYSTEM},
    {"role": "user", "content": [{"type": "input_text", "text": TASK}]},
    {"type": "reasoning", "summary": []},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": THOUGHT}]},
    *({"type": "function_call", "call_id": key, **call} for key, call in FUNCTIONS.items()),
    *({"type": "function_call_output", "call_id": key, "output": result} for key, _, result in CALLS),
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]},
]
ANTHROPIC = [
    {"role": "user", "content": TASK},
    {
        "role": "assistant",
        "content": [
            {"type": "thinking", "thinking": "Two cities.", "signature": "x"},
            {"type": "text", "text": THOUGHT},
            *({"type": "tool_use", "id": key, "name": "weather", "input": args} for key, args, _ in CALLS),
        ],
    },
    {
        "role": "user",
        "content": [
            {"type": "tool_result", "tool_use_id": key, "content": [{"type": "text", "text": result}]}
            for key, _, result in CALLS
        ],
    },
    {"role": "assistant", "content": [{"type": "text", "text": ANSWER}]},
]


def atif(calls, results, **fields):
    return {
        "steps": [
            {"source": "system", "message": SYSTEM},
            {"source": "user", "message": TASK},
            {"source": "agent", "message": THOUGHT, "tool_calls": calls, "observation": {"results": results}, **fields},
            {"source": "agent", "message": [{"type": "text", "text": ANSWER}]},
        ]
    }


FORMATS = {
    "openai": {"messages": OPENAI},
    "bare list": OPENAI,
    "responses": {"messages": RESPONSES},
    "anthropic": {"system": [{"type": "text", "text": SYSTEM}], "messages": ANTHROPIC},
    "model_dump": {"messages": [message.model_dump() for message in LANGCHAIN]},
    "messages_to_dict": {"messages": messages_to_dict(LANGCHAIN)},
    "dumpd": {"messages": dumpd(LANGCHAIN)},
    "tau-bench": {"task_id": 0, "trial": 1, "traj": OPENAI},
    "atif": atif(
        [{"tool_call_id": key, "function_name": "weather", "arguments": args} for key, args, _ in CALLS],
        [{"source_call_id": key, "content": result} for key, _, result in reversed(CALLS)],
    ),
    "terminal-bench": {
        "trajectory": atif(
            [{"tool_name": "weather", "arguments": args} for _, args, _ in CALLS],
            [{"content": result} for _, _, result in CALLS],
        )
    },
}


def chat(name, steps=2, **fields):
    """A run of distinct searches, then an answer."""
    messages = [{"role": "user", "content": f"Find {name}."}]
    for number in range(steps):
        call = {"id": f"c{number}", "function": {"name": "search", "arguments": json.dumps({"page": number})}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": f"Page {number} on {name}"})
    return {"id": name, "messages": [*messages, {"role": "assistant", "content": "Found."}], **fields}


def lines(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def write(path, *records):
    path.write_text(lines(*records), encoding="utf-8")
    return path
