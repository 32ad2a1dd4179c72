import io
import json
import sys

import pytest

from benchmarks.calibration.simulated import simulate
from midcourse import Policy
from midcourse.calibration import calibrate, evaluate
from midcourse.cli import main
from tests.calibration.runs import floor, run, save


@pytest.fixture
def midcourse(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def invoke(command, status=0):
        monkeypatch.setattr("sys.argv", ["midcourse", *command.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        assert stop.value.code == status
        return capsys.readouterr()

    return invoke


def test_calibrate_then_evaluate(midcourse):
    save("scores.csv", simulate(150, "seen"))
    save("later.csv.gz", simulate(100, "unseen"))
    printed = midcourse("calibrate scores.csv --false-halts 0.1 --false-rejects 0.2 --confidence 0.8 --out p.json").out
    assert "at most 10% of good runs like these, with 80% confidence" in printed
    assert all(part in printed for part in ("Best step cap", "Best fixed floor", "Best VOC alone", "Gate: accepts"))
    assert Policy.load("p.json").model_dump_json() == (
        calibrate("scores.csv", false_halts=0.1, false_rejects=0.2, confidence=0.8).model_dump_json()
    )

    figures = json.loads(midcourse("evaluate later.csv.gz --policy p.json --json").out)
    expected = evaluate("later.csv.gz", "p.json")
    assert figures["false_halt_rate"] == expected.false_halt_rate
    assert figures["failed_steps_saved"] == expected.failed_steps_saved > 0


def test_outcomes_are_joined_and_the_runs_left_out_are_counted(midcourse, tmp_path):
    save("scores.csv", [run(name, None, [0.1, 0.1]) for name in "abc"])
    (tmp_path / "outcomes.csv").write_text("run,success\na,1\nb,0\n")
    assert "No run has an outcome" in midcourse("evaluate scores.csv", status=1).err
    printed = midcourse("evaluate scores.csv --outcomes outcomes.csv --json")
    assert json.loads(printed.out)["good_runs"] == 1
    assert "1 of 3" in printed.err


def test_a_tables_text_stays_text_in_the_terminal(midcourse):
    save("scores.csv", [run("a", True, [0.1, 0.1], verifier="[red]\x1b[2Jx")])
    floor(0.5, fingerprint="mine").save("p.json")
    assert "come from [red]x," in midcourse("evaluate scores.csv --policy p.json").out


def test_help_lists_every_command_in_full_without_loading_one(midcourse, monkeypatch):
    monkeypatch.setitem(sys.modules, "midcourse.cli.demo", None)
    listed = midcourse("--help").out.partition("Commands:")[2]
    assert "Watch three runs" in listed
    assert "..." not in listed


def test_a_name_that_the_output_cannot_encode_is_no_error(midcourse, monkeypatch):
    save("scores.csv", [run("a", None, [0.5, 0.5])])
    monkeypatch.setattr("sys.stdout", output := io.TextIOWrapper(io.BytesIO(), "ascii"))
    midcourse("report scores.csv --out é.html")
    assert b"Wrote ?.html" in output.buffer.getvalue()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("calibrate scores.csv", "needs at least 19 good runs"),
        ("calibrate scores.csv --out ./scores.csv", "would overwrite scores.csv, which this command reads"),
        ("calibrate scores.csv --out .", "is a folder"),
        ("report later.csv --out scores.csv", "Did you mean --outcomes?"),
        ("calibrate absent.csv", "Cannot read absent.csv"),
        ("calibrate scores.csv --false-halts 0.5 --out absent/policy.json", "there is no folder absent"),
        ("evaluate scores.csv --policy scores.csv", "Cannot load the policy scores.csv"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_nothing(midcourse, tmp_path, command, message):
    before = save(tmp_path / "scores.csv", [run("a", True, [0.5, 0.5])]).read_bytes()
    assert message in midcourse(command, status=1).err
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
