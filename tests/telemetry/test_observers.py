import multiprocessing
import threading
from contextvars import ContextVar

import pytest

from midcourse import Trajectory
from midcourse.graphs import Watch
from midcourse.telemetry import LangSmithObserver, dispatch, flush
from midcourse.testing import ScriptedVerifier
from tests.agents import TASK, agent, searches

TURNS = [*searches(5), "1969"]
STAGES = [*["step"] * 5, "gate", "end"]
ONE_STEP = Trajectory.from_steps("Find the launch date.", [("search", "nothing")])


class Hanging:
    def __init__(self, release):
        self.release, self.events = release, []

    def observe(self, event):
        self.release.wait()
        self.events.append(event)


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()
    assert flush()


def observer_threads():
    return [thread for thread in threading.enumerate() if thread.name == "midcourse-observer"]


def one_event(*observers):
    watch = Watch(ScriptedVerifier(), observers=observers)
    watch.step(ONE_STEP)
    return watch.verification["run_id"]


def test_an_observer_that_hangs_or_fails_holds_up_neither_the_run_nor_the_others(mode, release, caplog):
    hanging, stages, ended = Hanging(release), [], threading.Event()

    def failing(event):
        raise SystemExit

    def healthy(event):
        stages.append(event.stage)
        if event.stage == "end":
            ended.set()

    result = mode.invoke(agent(TURNS, ScriptedVerifier(), observers=[hanging.observe, failing, healthy]), TASK)

    assert result["verification"]["status"] == "accepted"
    assert ended.wait(60)
    assert (stages, hanging.events, flush(0.01)) == (STAGES, [], False)
    release.set()
    assert flush()
    assert [event.stage for event in hanging.events] == STAGES
    assert caplog.text.count("failing failed") == 1


def test_supervisors_share_an_observers_one_thread_and_leave_none_behind(release):
    hanging, before = Hanging(release), set(observer_threads())
    run_ids = [one_event(hanging.observe) for _ in range(200)]
    [thread] = set(observer_threads()) - before

    release.set()
    thread.join(60)
    assert not thread.is_alive()
    assert [event.ledger.run_id for event in hanging.events] == run_ids


def test_a_hung_observers_backlog_is_bounded(release, monkeypatch, caplog):
    monkeypatch.setattr(dispatch, "MAX_BACKLOG", 5)
    hanging = Hanging(release)
    run_ids = [one_event(hanging.observe) for _ in range(20)]

    release.set()
    assert flush()
    assert [event.ledger.run_id for event in hanging.events] == run_ids[:5]
    assert caplog.text.count("Hanging.observe is not keeping up") == 1


def test_a_new_hung_observer_for_each_run_cannot_use_up_threads(release, monkeypatch):
    monkeypatch.setattr(dispatch, "MAX_BUSY_OBSERVERS", 5)
    before = set(observer_threads())
    for _ in range(20):
        one_event(Hanging(release).observe)

    assert len(set(observer_threads()) - before) == 5


def test_no_event_is_lost_or_reordered_when_runs_overlap(mode):
    events = []
    results = mode.call(agent(TURNS, ScriptedVerifier(), observers=[events.append]), "batch", [TASK] * 12)

    assert flush()
    for result in results:
        assert [each.stage for each in events if each.ledger.run_id == result["verification"]["run_id"]] == STAGES


def test_an_observer_sees_the_callers_context_variables():
    tenant, seen = ContextVar("tenant"), []
    tenant.set("red")
    one_event(lambda event: seen.append(tenant.get()))

    assert flush()
    assert seen == ["red"]


def test_a_thread_that_cannot_start_costs_only_its_event(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    events = []
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        one_event(events.append)
    second = one_event(events.append)

    assert flush()
    assert [event.ledger.run_id for event in events] == [second]


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_a_forked_worker_does_not_wait_for_its_parents_backlog(release):
    def work():
        events = []
        one_event(events.append)
        assert flush()
        assert len(events) == 1

    one_event(Hanging(release).observe)
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


async def asynchronous(event):
    pass


@pytest.mark.parametrize("observers", [print, ["phoenix"], [asynchronous], [LangSmithObserver]])
def test_what_could_never_observe_is_refused_at_once(observers):
    with pytest.raises(TypeError, match="observer"):
        Watch(ScriptedVerifier(), observers=observers)
