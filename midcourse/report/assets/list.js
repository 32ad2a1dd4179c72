// The list of runs: filters, sorting and keys. Rows are made a page at a time, as they are scrolled to.

const PAGE = 60;
const SPARK = { width: 104, height: 32, margin: 4 };
const byName = new Intl.Collator(undefined, { numeric: true }).compare;
const urgency = (run) => 2 * VERDICTS.indexOf(run.verdict) - Boolean(run.retries);
const ORDERS = {
  verdict: (one, other) => urgency(one) - urgency(other) || other.length - one.length,
  id: (one, other) => byName(one.id, other.id),
  steps: (one, other) => other.length - one.length,
  score: (one, other) => (one.score ?? 2) - (other.score ?? 2),
  success: (one, other) => (one.success ?? 2) - (other.success ?? 2),
};
const FILTERS = {
  all: () => true,
  ...Object.fromEntries(VERDICTS.map((verdict) => [verdict, (run) => run.verdict === verdict])),
  retried: (run) => run.retries,
};
const view = { filter: "all", order: "verdict", direction: 1, runs: [] };

function sparkline(run) {
  const svg = $("spark").content.firstElementChild.cloneNode(true);
  const [band, path, circle] = svg.children;
  const { width, height, margin } = SPARK;
  const x = (step) => margin + ((step - 1) / (run.length - 1 || 1)) * (width - 2 * margin);
  const y = (score) => height - margin - score * (height - 2 * margin);
  const set = (node, values) => Object.entries(values).forEach((pair) => node.setAttribute(...pair));
  const points = run.steps.flatMap((step, i) => (run.scores[i] == null ? [] : `${x(step)},${y(run.scores[i])}`));
  if (points.length) set(path, { d: `M${points.join("L")}h0` });
  if (run.halt) set(band, { x: x(run.halt.step), width: width - x(run.halt.step), height });
  circle.remove();
  for (const { step, index, action } of run.marks) {
    set(svg.appendChild(circle.cloneNode()), { cx: x(step), cy: y(heightAt(run, index)), class: ACTIONS[action].tone });
  }
  return svg;
}

function runRow(run) {
  const alarm = run.alarm && `Step ${run.alarm.step}: ${inBrief(run.alarm) || "off course"}`;
  const second = alarm ? element("small", run.halt ? "halted" : "retried", alarm) : element("small", "", run.task);
  const outcome = run.success == null ? "–" : run.success ? "good" : "failed";
  const row = element(
    "button",
    "run",
    element("span", `pill ${run.verdict}`, capital(run.verdict)),
    element("span", "name", element("b", "", run.id), second),
    element("span", "spark", sparkline(run), String(run.length)),
    element("span", "last", figure(run.score)),
    element("span", `outcome ${outcome}`, outcome),
  );
  row.title = run.id;
  row.addEventListener("click", () => choose(run));
  return row;
}

function addRows(upTo) {
  $("rows").append(...view.runs.slice($("rows").children.length, upTo).map(runRow));
}

function choose(run) {
  const place = view.runs.indexOf(run);
  addRows(place + PAGE);
  highlight($("rows"), $("rows").children[place]);
  if (run === opened.run) return;
  openRun(run);
  history.replaceState(null, "", `#${encodeURIComponent(run.id)}`);
}

function showList(preferred) {
  const sought = $("search").value.trim().toLowerCase();
  view.runs = runs
    .filter((run) => FILTERS[view.filter](run) && `${run.id} ${run.task}`.toLowerCase().includes(sought))
    .sort((one, other) => view.direction * ORDERS[view.order](one, other));
  for (const button of $("filters").children) button.ariaPressed = button.dataset.filter === view.filter;
  for (const button of $("columns").children) {
    button.dataset.arrow = button.dataset.sort !== view.order ? "" : view.direction > 0 ? "▾" : "▴";
  }
  $("rows").replaceChildren();
  if (view.runs.length) choose(preferred ?? view.runs[0]);
}

for (const [filter, passes] of Object.entries(FILTERS)) {
  const total = runs.filter(passes).length;
  if (!total) continue;
  const button = element("button", filter, element("b", "", total.toLocaleString("en")), " ", filter);
  button.dataset.filter = filter;
  button.addEventListener("click", () => {
    view.filter = filter;
    showList();
  });
  $("filters").append(button);
}

$("columns").addEventListener("click", ({ target: { dataset } }) => {
  if (!dataset.sort) return;
  Object.assign(view, { order: dataset.sort, direction: dataset.sort === view.order ? -view.direction : 1 });
  showList();
});
$("search").addEventListener("input", () => showList());
$("rows").addEventListener("scroll", ({ target: list }) => {
  if (list.scrollHeight - list.scrollTop < 3 * list.clientHeight) addRows(list.children.length + PAGE);
});

const tabs = document.querySelectorAll("[data-view]");
for (const tab of tabs) {
  tab.addEventListener("click", () => {
    for (const each of tabs) {
      each.ariaPressed = each === tab;
      $(each.dataset.view).hidden = each !== tab;
    }
    if (tab.dataset.view === "runs") return redrawCharts();
    drawBands();
    drawSavings();
  });
}

addEventListener("keydown", (event) => {
  const byRun = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const byStep = event.target !== $("search") && { ArrowRight: 1, ArrowLeft: -1 }[event.key];
  if ($("runs").hidden || event.altKey || event.metaKey || event.shiftKey || !(byRun || byStep)) return;
  event.preventDefault();
  if (byStep) openStep(opened.step + byStep);
  else choose(view.runs[view.runs.indexOf(opened.run) + byRun] ?? opened.run);
});

const linked = () => runs.find((run) => `#${encodeURIComponent(run.id)}` === location.hash);
addEventListener("hashchange", () => linked() && choose(linked()));
showList(linked());
