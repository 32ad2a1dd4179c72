import gzip
import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from midcourse import SetupError, Trajectory
from midcourse.logs import BadRecord, RecordedRun, files, read_runs
from tests.agents import assert_valid
from tests.logs.samples import ANSWER, CALLS, FORMATS, OPENAI, SYSTEM, TASK, THOUGHT, atif, chat, lines, write

RUNS = [chat("zürich", success=True), chat("bern", success=False)]
TEXT = lines(*RUNS)


@pytest.fixture
def read(tmp_path):
    def read(*records):
        return list(read_runs(write(tmp_path / "runs.jsonl", *records)))

    return read


@pytest.fixture
def read_file(tmp_path):
    def read_file(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_runs(tmp_path / name))

    return read_file


@pytest.mark.parametrize("record", FORMATS.values(), ids=FORMATS)
def test_every_format_gives_the_same_run(read, record):
    [run] = read(record)
    seen = Trajectory.from_messages(run.messages)
    assert (seen.instructions, seen.task, seen.answer) == (SYSTEM, TASK, ANSWER)
    assert [step.text for step in seen.steps] == [THOUGHT, ANSWER]
    assert seen.steps[0].calls == [("weather", arguments, result) for _, arguments, result in CALLS]
    assert_valid(run.messages)


@pytest.mark.parametrize(
    ("calls", "results", "expected"),
    [(2, [], ["", ""]), (2, ["one"], ["one", ""]), (1, ["one", "two"], ["one\ntwo"]), (0, ["one"], ["one"])],
)
def test_every_call_gets_an_id_and_one_result(read, calls, results, expected):
    [run] = read(atif([{"tool_name": "ls"}] * calls, [{"content": result} for result in results]))
    assert [call.result for call in Trajectory.from_messages(run.messages).steps[0].calls] == expected
    assert len({call["id"] for call in run.messages[2].tool_calls if call["id"]}) == len(expected)
    assert_valid(run.messages)


def test_a_run_may_end_on_a_call(read):
    [run] = read(OPENAI[:3])
    assert [message.type for message in run.messages[-3:]] == ["ai", "tool", "tool"]


def test_broken_arguments_and_structured_results_are_kept(read):
    call = {"role": "assistant", "function_call": {"name": "run", "arguments": "{oops"}}
    [run] = read([OPENAI[1], call, {"role": "function", "name": "run", "content": [{"type": "flight"}]}])
    assert Trajectory.from_messages(run.messages).steps[0].calls == [("run", "{oops", '[{"type": "flight"}]')]


@pytest.mark.parametrize(
    ("fields", "success"),
    [
        ({"success": True}, True),
        ({"success": 0}, False),
        ({"success": "False"}, False),
        ({"success": None, "reward": 1.0}, True),
        ({"success": False, "reward": 1}, False),
        ({"reward": 0.67}, False),
        ({"reward": -1}, False),
        ({"reward": None}, None),
        ({"success": float("nan"), "reward": float("nan")}, None),
        ({}, None),
    ],
)
def test_labels(read, fields, success):
    assert read(chat("a", **fields))[0].success is success


def test_ids_are_unique_and_a_copy_is_not_counted_twice(read):
    *runs, copy = read(chat("a"), chat("a", 1), OPENAI, FORMATS["tau-bench"], chat("b", id=0, task_id=0), chat("a"))
    assert [(run.id, run.task_id) for run in runs] == [
        ("a", None),
        ("a#2", None),
        ("runs-3", None),
        ("0-1", "0"),
        ("0", "0"),
    ]
    assert (copy.line, copy.cause) == (6, "it is an exact copy of run a")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("windows.jsonl", TEXT.replace("\n", "\r\n").encode("utf-8-sig")),
        ("joined.jsonl", b"".join(lines(run).encode("utf-8-sig") for run in RUNS)),
        ("gaps.ndjson", "\n" + TEXT.replace("\n", "\n \n").rstrip()),
        ("lines.json", TEXT),
        ("list.json", json.dumps(RUNS, indent=2)),
        ("list.jsonl", json.dumps(RUNS, indent=2)),
        ("jq.jsonl", "\n".join(json.dumps(run, indent=2) for run in RUNS)),
        ("PACKED.JSONL.GZ", gzip.compress(TEXT.encode())),
        ("packed.json.gz", gzip.compress(json.dumps(RUNS).encode())),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_files_as_people_save_them(read, read_file, name, content):
    assert read_file(name, content) == read(*RUNS)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("powershell.jsonl", TEXT.encode("utf-16"), "save the file as UTF-8"),
        ("powershell.json", json.dumps(RUNS, indent=2).encode("utf-16"), "save the file as UTF-8"),
        ("packed.json", gzip.compress(TEXT.encode()), "end its name in .gz"),
        ("unpacked.jsonl.gz", TEXT, "Not a gzipped file"),
    ],
    ids=["utf-16 lines", "utf-16 list", "packed", "unpacked"],
)
def test_a_file_that_is_not_what_its_name_says_is_refused_with_the_cause(read_file, name, content, cause):
    records = read_file(name, content)
    assert records
    assert all(cause in record.cause for record in records)


def test_a_folder_is_read_in_order_without_hidden_or_other_files(tmp_path):
    for name in ("b.jsonl", "a/deep.json", "._b.jsonl", ".git/c.json", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        write(tmp_path / name, chat(name))
    assert [run.id for run in read_runs(tmp_path)] == ["a/deep.json", "b.jsonl"]


def test_a_wrong_path_is_refused_at_once(tmp_path):
    with pytest.raises(SetupError, match="no file or folder"):
        read_runs(tmp_path / "absent")
    with pytest.raises(SetupError, match=r"has no \.json"):
        read_runs(tmp_path)


BAD_LINES = {
    "not valid JSON": '{"messages": [',
    "not a JSON object": "7",
    "its fields: log": '{"log": []}',
    "a single message": json.dumps(OPENAI[1]),
    "takes no turn": json.dumps(OPENAI[:2]),
    "message 1 lacks the field 'role'": '{"messages": [{"content": "hi"}]}',
    "message 1 is malformed": '{"messages": [{"role": "narrator", "content": "hi"}]}',
    "step 1 is malformed": '{"steps": [{"source": "robot"}]}',
    "use true or false": json.dumps(chat("x", success="maybe")),
    "a number up to 1": json.dumps(chat("x", reward=7)),
    "deeper than the limit of 100": '{"a":' * 101 + "1" + "}" * 101,
    "nested deeper": '{"a":' * 100_000,
    "the limit is 10,000": json.dumps({"messages": [{}] * 10_001}),
    "not UTF-8": lines(chat("café")).strip(),
}


@pytest.mark.parametrize("cause", BAD_LINES)
def test_a_bad_record_is_named_and_the_rest_go_on(read_file, cause):
    content = lines(chat("a")) + BAD_LINES[cause] + "\n" + lines(chat("b"))
    first, bad, last = read_file("runs.jsonl", content.encode("cp1252"))
    assert (first.id, last.id) == ("a", "b")
    assert "runs.jsonl, line 2: " in str(bad)
    assert cause in bad.cause


def test_a_bad_record_in_a_list_has_its_own_line(read_file):
    _, bad, last = read_file("runs.json", f"[\n{json.dumps(RUNS[0])},\n\n{{}},\n{json.dumps(RUNS[1])}]")
    assert (bad.line, last.id) == (4, "bern")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("cut.json", json.dumps(RUNS)[:-1], "cut short"),
        ("cut.json", json.dumps(RUNS)[:-20], "not valid JSON"),
        ("cut.jsonl.gz", gzip.compress(TEXT.encode()) + gzip.compress(TEXT.encode())[:20], "cannot be read"),
    ],
    ids=["list", "record", "gzip"],
)
def test_a_file_cut_short_keeps_its_whole_runs(read_file, name, content, cause):
    first, *_, bad = read_file(name, content)
    assert first.id == "zürich"
    assert cause in bad.cause


def test_an_empty_file_is_named(read_file):
    assert read_file("empty.jsonl", "")[0].cause == "the file holds no runs"


def test_size_limits(read_file, monkeypatch):
    monkeypatch.setattr(files, "MAX_RECORD_CHARS", 1_000)
    monkeypatch.setattr(files, "MAX_DOCUMENT_CHARS", 8_000)
    bad, run = read_file("long.jsonl", lines(chat("a", note="x" * 3_000), chat("b")))
    assert "for one run" in bad.cause
    assert run.id == "b"
    endless = gzip.compress(b" " * 100_000)
    assert "save it as JSON Lines" in read_file("bomb.json.gz", endless)[-1].cause
    assert "the rest is not read" in read_file("bomb.jsonl.gz", endless)[-1].cause


KEYS = st.sampled_from(["role", "type", "content", "text", "function", "name", "args", "id", "source", "results"])
WORDS = st.sampled_from(["user", "assistant", "tool", "agent", "text", "image", "image_url", "tool_use", "tool_result"])
JUNK = st.recursive(
    st.none() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


def containers(value):
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return [] if not children else [value, *(each for child in children for each in containers(child))]


@given(st.sampled_from(list(FORMATS)), st.data())
def test_a_damaged_record_is_either_named_or_usable(tmp_path_factory, form, data):
    record = json.loads(json.dumps(FORMATS[form]))
    places = containers(record)
    place = places[data.draw(st.integers(0, len(places) - 1))]
    place[data.draw(st.sampled_from(list(place) if isinstance(place, dict) else range(len(place))))] = data.draw(JUNK)
    for run in read_runs(write(tmp_path_factory.getbasetemp() / "damaged.jsonl", record)):
        assert run.cause if isinstance(run, BadRecord) else Trajectory.from_messages(run.messages).steps


@pytest.mark.parametrize(
    ("name", "good", "failed"),
    [
        ("atif_failure.json", 0, 1),
        ("atif_success.json", 1, 0),
        ("short_fever.jsonl.gz", 270, 230),
        ("short_hotpotqa.jsonl.gz", 79, 347),
        ("short_intercode_sql.jsonl.gz", 607, 427),
        ("short_webshop.jsonl.gz", 179, 321),
        ("tau_bench_airline.json.gz", 84, 116),
        ("terminal_bench_2.0.jsonl.gz", 314, 66),
        ("terminal_bench_2.1.jsonl.gz", 294, 86),
    ],
)
def test_public_logs_load(shared, name, good, failed):
    labels = Counter()
    for run in read_runs(shared / "data" / "runs" / name):
        assert isinstance(run, RecordedRun)
        assert run.task_id
        assert_valid(run.messages)
        labels[run.success] += 1
    assert labels == Counter({True: good, False: failed})
