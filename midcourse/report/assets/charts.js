// The charts, on uPlot. Its canvas is in device pixels.

const FONT = "system-ui, sans-serif";
const WHOLE_NUMBERS = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10000, 50000];
const LEGEND_HEIGHT = 44;
const charts = new Map();

const px = (size) => size * uPlot.pxRatio;
const at = (plot, x, y) => [plot.valToPos(x, "x", true), plot.valToPos(y, "y", true)];

function axis(options) {
  const line = { stroke: colour("line"), width: 1 };
  const font = `12px ${FONT}`;
  return { stroke: colour("muted"), font, labelFont: font, grid: line, ticks: { show: false }, ...options };
}

// `describe` gives uPlot's options and data. It is called again whenever the size or the colour scheme changes.
function chart(id, describe) {
  const box = $(id);
  charts.get(id)?.plot.destroy();
  const [options, data] = describe();
  const height = box.clientHeight - (options.legend?.show === false ? 0 : LEGEND_HEIGHT);
  const cursor = { y: false, drag: { x: false, y: false } };
  const plot = new uPlot({ width: box.clientWidth, height, cursor, ...options }, data, box);
  charts.set(id, { plot, describe });
  return plot;
}

function redrawCharts() {
  for (const [id, { describe }] of charts) if ($(id).clientWidth) chart(id, describe);
}

function dot(ctx, [x, y], radius, fill) {
  ctx.beginPath();
  ctx.arc(x, y, px(radius), 0, 2 * Math.PI);
  Object.assign(ctx, { fillStyle: fill, strokeStyle: colour("panel"), lineWidth: px(2) });
  ctx.fill();
  ctx.stroke();
}

function label(ctx, [x, y], text, fill, align = "center") {
  Object.assign(ctx, { font: `600 ${px(12)}px ${FONT}`, fillStyle: fill, textAlign: align, textBaseline: "middle" });
  ctx.fillText(text, x, y);
}

function rule(ctx, from, to, stroke, dash = []) {
  ctx.beginPath();
  ctx.moveTo(...from);
  ctx.lineTo(...to);
  ctx.setLineDash(dash.map(px));
  Object.assign(ctx, { strokeStyle: stroke, lineWidth: px(1.5) });
  ctx.stroke();
  ctx.setLineDash([]);
}

function shade(plot, from, to, fill) {
  const [[left], [right]] = [at(plot, from, 0), at(plot, to, 0)];
  plot.ctx.fillStyle = fill;
  plot.ctx.fillRect(left, plot.bbox.top, right - left, plot.bbox.height);
}

function drawBackdrop(plot, run, step) {
  if (run.trouble) shade(plot, ...run.trouble, `${colour("retried")}1c`);
  if (run.halt) {
    shade(plot, run.halt.step, run.length, `${colour("halted")}1c`);
    const [[left, y], [right]] = [at(plot, run.halt.step, 0.89), at(plot, run.length, 0)];
    const spared = `${count(run.length - run.halt.step, "step")} spared`;
    if (right - left > px(130)) label(plot.ctx, [(left + right) / 2, y], spared, colour("halted"));
  }
  rule(plot.ctx, at(plot, step, 0), at(plot, step, 1), `${colour("accent")}80`);
}

function drawMarks(plot, run) {
  const { ctx, bbox } = plot;
  if (run.replayed && run.gate) {
    const [, y] = at(plot, 1, threshold);
    rule(ctx, [bbox.left, y], [bbox.left + bbox.width, y], colour("muted"), [2, 5]);
    label(ctx, [bbox.left + bbox.width + px(6), y], "gate", colour("muted"), "left");
  }
  const taken = [];
  // The halt and the verdict get room for their labels first.
  for (const mark of [run.halt, ...run.marks.toReversed().filter((each) => each !== run.halt)].filter(Boolean)) {
    const { word, tone } = ACTIONS[mark.action];
    const point = at(plot, mark.step, heightAt(run, mark.index));
    const [x] = point;
    rule(ctx, [x, bbox.top], [x, bbox.top + bbox.height], colour(tone), mark === run.halt ? [] : [4, 4]);
    dot(ctx, point, 6, colour(tone));
    if (taken.some((other) => Math.abs(other - x) < px(44))) continue;
    label(ctx, [x, bbox.top - px(14)], word, colour(tone));
    taken.push(x);
  }
}

// `selected` gives the index of the open step, and `select` is told of a click on another.
function drawRun(run, selected, select) {
  const accent = () => colour("accent");
  chart("curve", () => [
    {
      padding: [28, 40, 0, 0],
      legend: { show: false },
      scales: { x: { time: false, range: [run.steps[0] - 0.3, run.length + 0.3] }, y: { range: [0, 1] } },
      axes: [axis({ incrs: WHOLE_NUMBERS, size: 28, grid: { show: false } }), axis({ size: 40, incrs: [0.25, 0.5] })],
      series: [{}, { stroke: accent, width: 2.5, spanGaps: true, points: { size: 6, fill: accent } }],
      hooks: {
        drawClear: [(plot) => drawBackdrop(plot, run, run.steps[selected()])],
        draw: [(plot) => drawMarks(plot, run)],
        ready: [(plot) => plot.over.addEventListener("click", () => select(plot.cursor.idx ?? selected()))],
      },
    },
    [run.steps, run.scores],
  ]);
}

function drawBands() {
  const groups = [["Good", "accepted", outcomes.good, []], ["Failed", "halted", outcomes.failed, [px(7), px(4)]]];
  const columns = ({ quartiles }) => [0, 2, 1, 3].map((column) => quartiles.map((row) => row[column]));
  const edge = { class: "unlisted", width: 0, spanGaps: true, points: { show: false } };
  chart("bands", () => [
    {
      scales: { x: { time: false }, y: { range: [0, 1] } },
      axes: [axis({ label: "Step", incrs: WHOLE_NUMBERS, size: 28 }), axis({ label: "Score", size: 40 })],
      series: [
        { label: "Step" },
        ...groups.flatMap(([label, tone, , dash]) => [
          { label, stroke: colour(tone), dash, width: 2.5, spanGaps: true, value: (_, score) => figure(score) },
          edge,
          edge,
        ]),
      ],
      bands: groups.map(([, tone], index) => ({ series: [3 * index + 3, 3 * index + 2], fill: `${colour(tone)}26` })),
    },
    uPlot.join(groups.map(([, , group]) => columns(group))),
  ]);
}

function drawSavings() {
  const known = [
    ["policy", "Calibrated risk", "accent"],
    ["step_cap", "Step cap", "muted"],
    ["floor", "Score floor", "retried"],
    ["voc", "VOC alone", "rejected"],
  ].filter(([name]) => outcomes.curves[name]);
  const [halted, saved] = outcomes.point;
  // Nobody runs a policy that halts most good runs, so the far end of the curves is cut off.
  const widest = Math.min(1, Math.max(0.2, halted * 1.5));
  const rates = known.flatMap(([name]) => outcomes.curves[name].map(([rate]) => rate)).filter((rate) => rate < widest);
  const xs = [...new Set([0, ...rates, widest])].sort((one, other) => one - other);
  const lines = known.map(([name]) => xs.map((x) => outcomes.curves[name].findLast(([rate]) => rate <= x)?.[1] ?? 0));
  const highest = Math.max(0.05, saved, ...lines.map((line) => line.at(-1)));
  const percents = { values: (_, ticks) => ticks.map(percent) };
  const value = (_, share) => percent(share);
  const line = { width: 2.5, paths: uPlot.paths.stepped({ align: 1 }), points: { show: false }, value };
  const drawPoint = (plot) => {
    const [x, y] = at(plot, halted, saved);
    dot(plot.ctx, [x, y], 7, colour("halted"));
    label(plot.ctx, [x + px(10), y - px(12)], "The marked halts", colour("halted"), "left");
  };
  chart("savings", () => [
    {
      scales: { x: { time: false, range: [0, widest] }, y: { range: [0, Math.min(1, highest * 1.15)] } },
      axes: [
        axis({ label: "Good runs halted", size: 28, ...percents }),
        axis({ label: "Failed steps saved", size: 48, ...percents }),
      ],
      series: [{ label: "Halted", value }, ...known.map(([, label, tone]) => ({ label, stroke: colour(tone), ...line }))],
      hooks: { draw: [drawPoint] },
    },
    [xs, ...lines],
  ]);
}

addEventListener("resize", redrawCharts);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redrawCharts);
