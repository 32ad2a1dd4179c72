// The data, and the words and colours for it. Text from a run only ever enters the page as a text node.

const $ = (id) => document.getElementById(id);
const { runs, outcomes, threshold } = JSON.parse($("data").textContent);

const VERDICTS = ["halted", "rejected", "unverified", "accepted"];
const ACTIONS = {
  halt: { word: "Halt", tone: "halted" },
  retry: { word: "Retry", tone: "retried" },
  reject: { word: "Reject", tone: "rejected" },
  abstain: { word: "Unverified", tone: "unverified" },
  accept: { word: "Accept", tone: "accepted" },
};
const REASONS = new Map([
  ["repetition", ["stuck in a loop", "The same action kept giving the same result."]],
  ["stall", ["stalled", "The score was low and had stopped rising."]],
  ["collapse", ["score collapsed", "The score rose, then fell sharply."]],
  ["risk", ["high risk", "Few good runs have looked like this."]],
  ["low_score", ["weak answer", "The answer scored below the gate's threshold."]],
  ["split_panel", ["jurors split", "The jurors disagreed about the answer."]],
  ["passed", ["answer passed", "The answer passed the gate."]],
]);

const inBrief = (mark) => REASONS.get(mark.reason)?.[0] ?? mark.reason;
const inFull = (mark) => mark.detail || (REASONS.get(mark.reason)?.[1] ?? mark.reason);
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
const figure = (score) => (score == null ? "–" : score.toFixed(2));
const percent = (share) => (share == null ? "–" : `${+(share * 100).toFixed(1)}%`);
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

runs.forEach((run, index) => {
  const retries = run.marks.filter((mark) => mark.action === "retry" && !mark.final);
  const halt = run.marks.find((mark) => mark.action === "halt");
  for (const mark of run.marks) mark.index = run.steps[mark.final ? "lastIndexOf" : "indexOf"](mark.step);
  Object.assign(run, {
    index,
    halt,
    retries: retries.length,
    length: run.steps.at(-1),
    score: run.scores.findLast((score) => score != null),
    alarm: halt ?? retries[0],
    // The steps from the first alarm to the halt, or to the last alarm.
    trouble: (halt || retries.length) && [(retries[0] ?? halt).step, (halt ?? retries.at(-1)).step],
    gate: run.marks.findLast((mark) => mark.final && mark.step === run.steps.at(-1)),
  });
});

// Where a mark stands on the curve: a step with no score of its own borrows the last one.
const heightAt = (run, index) => run.scores.slice(0, index + 1).findLast((score) => score != null) ?? 0;
