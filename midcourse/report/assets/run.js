// The open run: its headline, its curve, its steps, and the open step.

const CALL = "→ ";
const NO_TEXT = "No text was kept. Use score --capture-content, or Recorder(capture_content=True).";
const opened = { run: null, details: [], step: 0 };

const badge = (mark) => element("span", `pill ${ACTIONS[mark.action].tone}`, ACTIONS[mark.action].word);
const markAt = (run, index) => run.marks.find((mark) => mark.index === index);

function headline(run) {
  if (run.halt) {
    const verb = run.replayed || run.halt.step < run.length ? "would halt" : "halted";
    const where = run.halt.step < run.length ? `${run.halt.step} of ${run.length}` : run.halt.step;
    return ["halted", `${capital(inBrief(run.halt) || "off course")}: ${verb} at step ${where}`, inFull(run.halt)];
  }
  const ending = run.gate ? inFull(run.gate) : "No answer reached the gate.";
  if (run.alarm) {
    const title = `${capital(inBrief(run.alarm) || "off course")} at step ${run.alarm.step}, ${run.verdict} in the end`;
    return [run.verdict === "accepted" ? "accepted" : "retried", title, `${inFull(run.alarm)} ${ending}`];
  }
  return [run.verdict, `${capital(run.verdict)} after ${count(run.length, "step")}`, ending];
}

function openRun(run) {
  Object.assign(opened, { run, details: JSON.parse($(`details-${run.index}`).textContent), step: 0 });
  const [tone, title, why] = headline(run);
  $("headline").className = tone;
  $("headline").textContent = title;
  $("why").textContent = `${why} ${run.success == null ? "" : `The run is labelled ${run.success ? "good" : "failed"}.`}`;
  $("task").replaceChildren(element("b", "", run.id), " ", run.task);
  $("task").title = run.task;
  $("steps").replaceChildren();
  run.steps.forEach((_, index) => $("steps").append(stepRow(run, index)));
  drawRun(run, () => opened.step, openStep);
  openStep(run.alarm?.index ?? run.steps.length - 1, "center");
}

function stepRow(run, index) {
  const { text = "", repeats, final } = opened.details[index];
  const [mark, lines] = [markAt(run, index), text.split("\n")];
  const gist = lines.find((line) => line.startsWith(CALL))?.slice(CALL.length) ?? lines[0];
  const score = element("span", "score", figure(run.scores[index]));
  score.style.setProperty("--share", run.scores[index] ?? 0);
  const row = element(
    "button",
    `step ${run.halt && index > run.halt.index ? "spared" : ""}`,
    element("span", "number", String(run.steps[index])),
    score,
    element("span", "gist", gist || (final ? "The answer" : "")),
    repeats && element("span", "repeats", `×${repeats + 1}`),
    mark && badge(mark),
  );
  row.addEventListener("click", () => openStep(index));
  return row;
}

function openStep(index, place = "nearest") {
  const { run, details } = opened;
  if (!details[index]) return;
  const [{ text, finding, cause, final }, mark] = [details[index], markAt(run, index)];
  opened.step = index;
  highlight($("steps"), $("steps").children[index], place);
  const scored = run.scores[index] == null ? `no score (${cause ?? "none kept"})` : `score ${figure(run.scores[index])}`;
  const parts = [
    element("h3", "", `${final ? "Answer, step" : "Step"} ${run.steps[index]} `, element("span", "", scored)),
    mark && element("p", `note ${ACTIONS[mark.action].tone}`, badge(mark), " ", inFull(mark)),
    finding && element("p", "note finding", element("b", "", "Finding"), " ", finding),
    text ? stepText(text) : element("p", "empty", details.some((each) => each.text) ? "No text." : NO_TEXT),
  ];
  $("step").replaceChildren(...parts.filter(Boolean));
  $("step").scrollTop = 0;
  charts.get("curve").plot.redraw(false);
}

// What the agent said, then each call and its result.
function stepText(text) {
  const pieces = text.split(new RegExp(`^${CALL}(.*)$`, "m")).map((piece) => piece.trim());
  const kind = (index) => (index === 0 ? "thought" : index % 2 ? "call" : "result");
  return element("div", "text", ...pieces.map((piece, index) => piece && element("div", kind(index), piece)));
}

// Scrolls the list alone, never the page.
function highlight(list, row, place = "nearest") {
  list.querySelector("[aria-current]")?.removeAttribute("aria-current");
  if (!row) return;
  row.setAttribute("aria-current", "true");
  const [top, room] = [row.offsetTop, list.clientHeight - row.offsetHeight];
  list.scrollTop = place === "center" ? top - room / 2 : Math.min(top, Math.max(list.scrollTop, top - room));
}
