"""A plain agent loop on each real SDK."""

import json
from dataclasses import dataclass

import anthropic
import httpx2
import openai
from openai.lib.streaming.chat import ChatCompletionStreamState

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}


@dataclass
class Got:
    text: str
    calls: list
    message: dict
    headers: httpx2.Headers

    @property
    def marks(self):
        return {name[10:]: value for name, value in self.headers.items() if name.startswith("midcourse-")}


class Agent:
    """Keeps a history, and sends each request to the next of `urls`, as a load balancer would."""

    def __init__(self, http, *urls, stream=False, echo=False, key="client-key", task="Fix the bug."):
        self.clients = [
            self.sdk(base_url=url + self.base, api_key=key, max_retries=0, http_client=http) for url in urls
        ]
        self.stream, self.headers = stream, {"midcourse-record": "start"} if echo else {}
        self.messages, self.requests = [{"role": "user", "content": task}], 0

    def ask(self):
        client = self.clients[self.requests % len(self.clients)]
        self.requests += 1
        got = self._ask(client)
        if "record" in got.marks:
            self.headers["midcourse-record"] = got.marks["record"]
        return got

    def step(self, result="ok"):
        got = self.ask()
        self.messages += [got.message, *self._results(got.message, result)]
        return got

    def run(self, limit=30):
        replies = [self.step()]
        while replies[-1].calls and len(replies) < limit:
            replies.append(self.step())
        return replies


class OpenAIAgent(Agent):
    sdk, base, error = openai.OpenAI, "/v1", openai.APIError

    def open(self, client):
        tools = [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}]
        messages = [{"role": "system", "content": "Be careful."}, *self.messages]
        return client.chat.completions.with_raw_response.create(
            model="agent", messages=messages, tools=tools, stream=self.stream, extra_headers=self.headers
        )

    def _ask(self, client):
        raw = self.open(client)
        completion = raw.parse()
        if self.stream:
            state = ChatCompletionStreamState()
            for chunk in completion:
                state.handle_chunk(chunk)
            completion = state.get_final_completion()
        assert completion.choices[0].finish_reason
        message = completion.choices[0].message
        calls = [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls or ()]
        return Got(message.content or "", calls, message.to_dict(), raw.headers)

    def _results(self, message, result):
        return [
            {"role": "tool", "tool_call_id": call["id"], "content": result} for call in message.get("tool_calls") or ()
        ]


class AnthropicAgent(Agent):
    sdk, base, error = anthropic.Anthropic, "", anthropic.APIError

    def _request(self):
        tools = [{"name": "read", "input_schema": SCHEMA}]
        fixed = {"model": "agent", "max_tokens": 100, "system": "Be careful.", "tools": tools}
        return {**fixed, "messages": self.messages, "extra_headers": self.headers}

    def open(self, client):
        return client.messages.with_raw_response.create(**self._request(), stream=self.stream)

    def _ask(self, client):
        if self.stream:
            with client.messages.stream(**self._request()) as stream:
                message, headers = stream.get_final_message(), stream.response.headers
        else:
            raw = self.open(client)
            message, headers = raw.parse(), raw.headers
        assert message.stop_reason
        text = "".join(block.text for block in message.content if block.type == "text")
        calls = [(block.name, block.input) for block in message.content if block.type == "tool_use"]
        return Got(text, calls, {"role": "assistant", "content": [each.to_dict() for each in message.content]}, headers)

    def _results(self, message, result):
        uses = [block for block in message["content"] if block["type"] == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": use["id"], "content": result} for use in uses]
        return [{"role": "user", "content": results}] if results else []
