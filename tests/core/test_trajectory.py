import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from midcourse import Trajectory
from midcourse.trajectory import ToolCall

PIXEL = "data:image/png;base64,AAAA"


def asks(*calls):
    tool_calls = [{"id": i, "type": "function", "function": {"name": "run", "arguments": a}} for i, a in calls]
    return {"role": "assistant", "content": None, "tool_calls": tool_calls}


def result(call_id, content):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def test_results_find_their_calls_in_any_order():
    run = Trajectory.from_messages(
        ["Go.", asks(("a", '{"n": 1}'), ("b", '{"n": 2}')), result("b", "2"), result("a", "1")]
    )
    assert run.steps[0].calls == [ToolCall("run", {"n": 1}, "1"), ToolCall("run", {"n": 2}, "2")]
    assert (run.answer, run.outcome) == (None, "1\n2")


def test_invalid_arguments_bytes_and_a_result_with_no_call_are_all_kept():
    run = Trajectory.from_messages(["Go.", asks(("a", "{oops")), result("a", b"\xffok"), result("z", "stray")])
    assert run.steps[0].calls == [ToolCall("run", "{oops", "\ufffdok"), ToolCall("", {}, "stray")]


def test_arguments_may_be_an_object_or_missing():
    run = Trajectory.from_messages(["Go.", asks(("a", {"n": 1}), ("b", None))])
    assert [call.arguments for call in run.steps[0].calls] == [{"n": 1}, {}]


def test_the_latest_request_is_the_task_and_earlier_turns_are_context():
    run = Trajectory.from_messages([("system", "Be kind."), "One.", ("ai", "1"), "Two.", "Quickly.", ("ai", "2")])
    assert (run.instructions, run.task, run.answer) == ("Be kind.", "Two.\n\nQuickly.", "2")
    assert [(turn.task, turn.answer) for turn in run.earlier] == [("One.", "1")]


def test_feedback_and_screenshots_are_not_requests():
    screenshot = HumanMessage([{"type": "image_url", "image_url": {"url": PIXEL}}])
    feedback = HumanMessage("Try again.", name="midcourse")
    run = Trajectory.from_messages(["Go.", asks(("a", "{}")), result("a", "ok"), screenshot, ("ai", "Done."), feedback])
    assert (run.task, run.steps[0].images, run.steps[1].note, run.answer) == ("Go.", [PIXEL], "Try again.", None)


def test_content_blocks_give_their_text_and_images_but_not_their_reasoning():
    blocks = [{"type": "reasoning", "reasoning": "hmm"}, {"type": "text", "text": "Looking."}]
    shot = [{"type": "text", "text": "saved"}, {"type": "image", "base64": "AAAA", "mime_type": "image/png"}]
    call = AIMessage(blocks, tool_calls=[{"name": "shot", "args": {}, "id": "a"}])
    call.usage_metadata = {"input_tokens": 5, "output_tokens": 2, "total_tokens": 7}
    step = Trajectory.from_messages(["Go.", call, ToolMessage(shot, tool_call_id="a")]).steps[0]
    assert (step.text, step.calls[0].result, step.images, step.tokens) == ("Looking.", "saved", [PIXEL], 7)


@pytest.mark.parametrize("wrong", ["Go.", {"messages": []}])
def test_what_is_not_a_list_of_messages_is_refused(wrong):
    with pytest.raises(TypeError, match="list of messages"):
        Trajectory.from_messages(wrong)


def test_a_thread_read_again_gives_the_same_as_a_fresh_copy_whatever_was_edited():
    thread = [HumanMessage("Go.", id="go")]
    for number in range(40):
        thread += [
            AIMessage("", tool_calls=[{"name": "run", "args": {}, "id": "a"}]),
            ToolMessage("ok", tool_call_id="a"),
        ]
        if number % 7 == 3:
            thread[2] = ToolMessage(f"edited {number}", tool_call_id="a")
        if number % 9 == 8:
            thread[2].content = f"redacted {number}"
        if number % 5 == 4:
            thread.append(HumanMessage("Hurry."))
        if number % 11 == 10:
            del thread[3:5]
        for request_id in ["go"] * 2 + [""] * (number % 3):
            copies = [message.model_copy() for message in thread]
            fresh = Trajectory.from_messages(copies, request_id=request_id)
            assert Trajectory.from_messages(thread, request_id=request_id) == fresh
