"""OpenAI's decisions endpoint through the real langchain-openai class. The server is a stand-in."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from blockbuster import blockbuster_ctx
from langchain_core.decisions import BaseDecisionModel, ClassifierResponse
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langchain_openai.decisions import OpenAIClassifier

from midcourse import SetupError, Trajectory, Usage, Verifier
from midcourse.testing import ScriptedVerifier
from tests.agents import LOOP, TASK, agent, feedback_in, searches, values

pytestmark = pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")

RUN = Trajectory.from_steps("Deploy it.", [("build", "Built."), ("deploy", "Error: no image.")], "It is deployed.")
USAGE = {"input_tokens": 120, "output_tokens": 0, "input_tokens_details": {"cached_tokens": 64}}


def answers(request, level=3.0, probabilities=(0.9,)):
    """Predicates get `probabilities` in turn, and a choice falls on the last step."""
    remaining, given = iter(probabilities), []
    for question in request["questions"]:
        answer = {"name": question["name"], "type": question["type"], "confidence": 0.8, "probabilities": []}
        if question["type"] == "predicate":
            answer["probability"] = next(remaining)
        elif question["type"] == "score":
            answer["score"] = level
        else:
            answer["choice"] = question["choices"][-2]["value"]
        given.append(answer)
    return 200, {"model": request["model"], "answers": given, "usage": USAGE}


def error(status, message="No.", code=None):
    return status, {"error": {"message": message, "code": code}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        status, body = self.server.reply(request) if self.path == "/v1/decisions" else error(404)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.reply, server.handle_error = [], answers, lambda *args: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def verifier(server, **options):
    url = f"http://127.0.0.1:{server.server_port}/v1"
    return Verifier(OpenAIClassifier(model="gpt-6-luna", api_key="k", base_url=url, max_retries=0), **options)


def test_a_reading_is_the_expected_level(server, mode):
    score = mode.call(verifier(server), "score", RUN)
    assert (score.value, score.method, score.finding, score.usage) == (0.75, "decisions", "", Usage(1, 120, 64, 0))
    [request] = server.requests
    assert [len(question["levels"]) for question in request["questions"]] == [5]
    assert "> Error: no image." in request["input"][-1]["content"]


def test_the_gate_asks_every_criterion_in_one_request(server, mode):
    server.reply = lambda request: answers(request, probabilities=(0.8, 0.2))
    score = mode.call(verifier(server, criteria={"It builds.": 1, "It is live.": 3}), "judge", RUN)
    assert score.value == pytest.approx(0.35)
    assert score.criteria == {"It builds.": 0.8, "It is live.": 0.2}
    assert score.finding.splitlines() == [
        "The weakest criterion: It is live.",
        "Look again at step 2: `action deploy` gave: Error: no image.",
    ]
    assert len(server.requests) == 1


def test_a_retry_says_where(server):
    result = agent([*LOOP * 3, "Done."], verifier(server)).invoke(TASK)
    assert "Look again at step 3: `search launch`" in feedback_in(result["messages"])[0]


def test_images_reach_the_model(server):
    verifier(server).score(Trajectory("Describe it.", images=["data:image/png;base64,AAAA"]))
    assert server.requests[0]["input"][-1]["content"][-1]["type"] == "input_image"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (lambda request: (200, {"model": "m", "answers": [{"name": "progress", "type": "refusal"}]}), "refusal"),
        (lambda request: (200, {"model": "m", "answers": []}), "unavailable"),
        (lambda request: answers(request, level=4.5), "off_scale"),
        (lambda request: answers(request, level=float("nan")), "off_scale"),
        (lambda request: error(200), "unavailable"),
        (lambda request: error(429), "rate_limited"),
        (lambda request: error(500), "unavailable"),
    ],
)
def test_a_fault_is_no_score(server, mode, reply, cause):
    server.reply = reply
    score = mode.call(verifier(server), "score", RUN)
    assert (score.value, score.cause, score.usage.requests) == (None, cause, 1)


@pytest.mark.parametrize("status", [401, 403, 404])
def test_a_bad_key_or_model_is_a_set_up_error(server, mode, status):
    server.reply = lambda request: error(status)
    with pytest.raises(SetupError, match="name, key and address"):
        mode.call(verifier(server), "score", RUN)


def test_a_silent_server_is_given_up_on(server, mode):
    released = threading.Event()
    server.reply = lambda request: released.wait() and answers(request)
    score = mode.call(verifier(server, timeout=0.05), "score", RUN)
    released.set()
    assert (score.value, score.cause) == (None, "timeout")


def test_an_overflow_shrinks_the_window(server):
    too_long = error(400, "Too much.", "context_length_exceeded")
    server.reply = lambda request: too_long if len(request["input"][-1]["content"]) > 5_000 else answers(request)
    assert verifier(server).score(Trajectory.from_steps("Read.", [("cat", "line " * 400)] * 8)).value == 0.75
    assert len(server.requests) > 1


def test_nothing_reaches_the_agents_streams(server):
    async def events(judge):
        stream = agent([*searches(1), "Done."], judge).astream_events(TASK, version="v2")
        return sorted([(event["event"], event["name"]) async for event in stream])

    assert asyncio.run(events(verifier(server))) == asyncio.run(events(ScriptedVerifier()))
    assert len(server.requests) == 2


def test_the_agents_callbacks_do_not_see_it(server, mode):
    def names(run):
        return [run.name, *(name for child in run.child_runs for name in names(child))]

    collector = RunCollectorCallbackHandler()
    result = mode.invoke(agent([*searches(1), "Done."], verifier(server)), TASK, {"callbacks": [collector]})
    seen = [name for run in collector.traced_runs for name in names(run)]
    assert values(result["verification"]) == [0.75, 0.9]
    assert "ScriptedModel" in seen
    assert "OpenAIClassifier" not in seen


def test_it_never_blocks_the_event_loop(server):
    judge = verifier(server)

    async def score():
        with blockbuster_ctx():
            return await judge.ajudge(RUN)

    assert asyncio.run(score()).value == 0.9


class HomeMade(BaseDecisionModel):
    model: str = "home-made"

    @property
    def _provider(self):
        return "home"

    def _classify(self, state, questions):
        return ClassifierResponse(model=self.model, answers={"criterion_0": {"type": "noul", "noul": 0.6}})


def test_any_decision_model_will_do_and_an_unanswered_question_is_no_score(mode):
    assert mode.call(Verifier(HomeMade()), "judge", RUN).value == 0.6
    assert mode.call(Verifier(HomeMade()), "score", RUN).cause == "bad_reply"
