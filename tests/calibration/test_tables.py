import csv
import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from midcourse import SetupError, Usage
from midcourse.tables import Row, append_rows, read_table

CLEAN = "run,step,score,success\na,1,0.5,1\na,2,,1\nb,1,0.25,0\nc,1,1,\n"
RUNS = [("a", True, [(1, 0.5), (2, None)]), ("b", False, [(1, 0.25)]), ("c", None, [(1, 1.0)])]
HEADER = "run,step,score,success\n"


@pytest.fixture
def table(tmp_path):
    def write(content, name="scores.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


def brief(runs):
    return [(run.id, run.success, [(row.step, row.score) for row in run.rows]) for run in runs]


SAVED_AS = {
    "clean": CLEAN,
    "byte order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "bare CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
    "title and empty rows": "Scores, March\n\n" + CLEAN.replace("\nb", "\n\n,,,\nb"),
    "padded": CLEAN.replace(",", " , "),
    "quoted after a space": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "reordered": "Success,Note,SCORE,Step,Run\n,x,1,1,c\n1,,,2,a\n0,,.25,1,b\n1,,5e-1,1,a\n",
    "pandas": ",run,step,score,success\n0,a,1.0,0.5,1.0\n1,a,2.0,NaN,1.0\n2,b,1.0,0.25,0.0\n3,c,1.0,1.0,\n",
    "spreadsheet": HEADER + "a,1,50%,TRUE\na,2,#N/A,True\nb,1,25.0%,FALSE\nc,1,100%\n",
    "label on one row": HEADER + "a,1,0.5,\na,2,,yes\nb,1,0.25,no\nc,1,1,\n",
    "colour codes in an id": CLEAN.replace("a,2", "\x1b[1ma\x1b[0m,2"),
    "joined to itself": CLEAN + "\ufeff" + CLEAN,
    "scored again after an outage": HEADER + "a,1,,1\n" + CLEAN.removeprefix(HEADER),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_as_people_save_it_reads_like_a_clean_one(table, form):
    assert brief(read_table(table(SAVED_AS[form]))) == RUNS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "line 1: there is no header with the columns run, step, score"),
        ("id,step,score\na,1,0.5\n", "line 1: there is no header"),
        ("run,step,score,score\n", "line 1: the column `score` stands twice"),
        (CLEAN + "d,1,85,1\n", "line 6: `score` is '85', and must be from 0 to 1"),
        (CLEAN + "d,1,inf,1\n", "line 6: `score` is 'inf'"),
        (CLEAN + "d,0,0.5,1\n", "line 6: `step` is '0', and must be a whole number from 1"),
        (CLEAN + "d,1e9,0.5,1\n", "line 6: `step` is '1e9'"),
        (CLEAN + "d,1,0.5,0.7\n", "line 6: `success` is '0.7'"),
        (CLEAN + ",1,0.5,1\n", "line 6: `run` is empty"),
        (CLEAN + "d,1,0,5,1\n", "line 6: it has 5 cells, and the header has 4"),
        (CLEAN + "a,3,0.5,0\n", "line 6: `success` differs from an earlier row of run 'a'"),
        (CLEAN + "a,1,0.6,1\n", "line 6: run 'a' has a second, different score for step 1"),
        (CLEAN + '"d,1,0.5,1\ne,1,0.5,1\n', "line 6: .*quotation mark"),
        ('Title\nrun,step,score,text\na,1,1,"x\ny"\na,2,high,\n', "line 5: `score` is 'high'"),
        ("run,step,score,input_tokens\na,1,1,1.200\n", "line 2: `input_tokens` is '1.200'"),
        ("run,step,score,input_tokens\na,1,1,2.000\n", "line 2: `input_tokens` is '2.000'"),
        pytest.param(CLEAN.encode("utf-16"), "line 1: this is not UTF-8", id="utf-16"),
        pytest.param((CLEAN + "é,1,1,1\n").encode("cp1252"), "line 6: this is not UTF-8", id="cp1252"),
        pytest.param("x" * 200_000, "line 1: there is no header", id="another kind of file"),
        pytest.param("x" * 2_000_000, "line 1: it is over the limit", id="huge"),
    ],
)
def test_a_bad_table_is_refused_by_file_line_and_cause(table, content, message):
    with pytest.raises(SetupError, match=f"scores.csv, {message}"):
        read_table(table(content))


@pytest.mark.parametrize("content", [CLEAN.encode(), gzip.compress(CLEAN.encode())[:-12]], ids=["plain", "cut"])
def test_a_damaged_archive_is_named(table, content):
    with pytest.raises(SetupError, match=r"Cannot read .*scores\.csv\.gz"):
        read_table(table(content, "scores.csv.gz"))


@pytest.mark.parametrize("name", ["scores.csv", "scores.csv.gz"])
def test_every_column_survives_appending(tmp_path, name):
    rows = (
        Row("a", 1, 1 / 3, False, task="t", repeats=2, verifier="v", usage=Usage(1, 900, 800, 2), agent_tokens=70),
        Row("a", 2, None, False, final=True, cause="timeout", action="abstain", reason="r", text="é\n", finding="f"),
    )
    for batch in ([], rows[:1], rows[1:]):
        append_rows(tmp_path / name, batch)
    (run,) = read_table(tmp_path / name)
    assert (run.rows, run.task, run.steps) == (rows, "t", 2)


@given(st.text("=+-@' \t\r\n\",;a\x00"))
def test_text_comes_back_whole_and_is_never_a_formula(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("text") / "scores.csv"
    row = Row("=1+1", 1, 0.5, text=text, finding=text)
    append_rows(path, [row])
    assert read_table(path)[0].rows == (row,)
    with path.open(newline="") as file:
        assert not any(cell.lstrip().startswith(tuple("=+-@")) for cells in csv.reader(file) for cell in cells)


def test_text_of_any_size_leaves_a_table_that_can_be_read(tmp_path):
    append_rows(tmp_path / "scores.csv", [Row("a", 1, 0.5, text="\ud800" + "x" * 2_000_000)])
    assert "characters cut" in read_table(tmp_path / "scores.csv")[0].rows[0].text


def test_appending_follows_a_table_that_someone_has_edited(table):
    path = table("")
    append_rows(path, [])
    others = path.read_text().strip().removeprefix("run,step,score").replace(",", ";")
    table(f"\ufeffnote;score;run;step{others}\r\nkeep;0,5;a;1")
    append_rows(path, [Row("a", 2, 0.25)])
    assert brief(read_table(path)) == [("a", None, [(1, 0.5), (2, 0.25)])]


def test_appending_never_drops_a_value_for_want_of_a_column(table):
    with pytest.raises(SetupError, match="lacks the columns task, repeats, final"):
        append_rows(path := table(CLEAN), [Row("d", 1, 0.5), Row("d", 2, 0.5, final=True)])
    assert path.read_text() == CLEAN


def test_column_names_may_be_written_as_words(table):
    (row,) = read_table(table("Run,Step,Score,Input Tokens,agent-tokens\na,1,1,20,30\n"))[0].rows
    assert (row.usage.input_tokens, row.agent_tokens) == (20, 30)


def test_outcomes_are_joined_by_run_id(table):
    outcomes = table("run;success;task;score\nb;TRUE;;n/a!\nc;0;t;\nelsewhere;1;;\na;;;\n", "outcomes.csv")
    runs = read_table(table(CLEAN), outcomes)
    assert [(run.success, run.task) for run in runs] == [(True, ""), (True, ""), (False, "t")]


def test_outcomes_of_other_runs_are_refused(table):
    with pytest.raises(SetupError, match="none of its run ids"):
        read_table(table(CLEAN), table("run,success\nz,1\n", "outcomes.csv"))
