// The stream's state, figures and charts.

import { SILENCE_MS, bars, timeline } from "./charts.js";
import { ask, element, fill, say, whole } from "./page.js";

const MIX_ROWS = 25;
const START_MS = 30_000; // A stream is silent while Spark starts.
const sum = (counts) => counts.reduce((total, [, count]) => total + count, 0);
const largestFirst = (counts = {}) => Object.entries(counts).filter(([, count]) => count).sort((a, b) => b[1] - a[1]);

let overview = { status: null, history: [], reasons: {} };
let clockOffset = 0; // Through an SSH tunnel, the browser's clock is not the server's.

/** The last answer outlives a failure, so that the totals can be shown with their age. */
export async function refreshOverview() {
  try {
    overview = await ask("overview");
    clockOffset = overview.now - Date.now();
  } catch (error) {
    overview.problem = error.message;
  }
  show(Date.now() + clockOffset);
  return overview;
}

function stateOf({ status, heard_at, problem }, now) {
  if (problem) return "unknown";
  if (!status) return "no stream yet";
  const allowed = { stopped: Infinity, starting: START_MS }[status.state] ?? SILENCE_MS;
  return now - heard_at < allowed ? status.state : "not responding";
}

function age(milliseconds) {
  const seconds = Math.max(0, milliseconds / 1000);
  const [size, unit] = [[86_400, "days"], [3600, "hours"], [60, "minutes"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

function figure(id, number) {
  const text = typeof number === "number" ? whole(number) : "–";
  say(id, text);
  element(id).style.setProperty("--characters", text.length);
}

function show(now) {
  const { status, heard_at, problem, history, reasons } = overview;
  const state = stateOf(overview, now);
  const live = state === "running";
  document.body.classList.toggle("live", live);
  say("state", state);
  say("problem", problem || status?.warning || "");
  say("model", status ? `model ${status.model}` : "");
  say("age", status && !live ? `The totals and the mix are from the last heartbeat, ${age(now - heard_at)} ago.` : "");

  const rejected = largestFirst(status?.rejected);
  figure("rate", live ? status.rate : null);
  figure("lag", live ? status.lag : null);
  figure("counted", status?.counted);
  figure("repeats", status && (status.noted.repeat ?? 0));
  figure("abstained", status?.abstained);
  figure("rejected", status && sum(rejected));
  element("rejects").hidden = !rejected.length;
  fill("reasons", rejected.map(([reason, count]) => [whole(count), reasons[reason], `(${reason})`]));

  timeline("rate-chart", history, "rate", now);
  timeline("lag-chart", history, "lag", now);
  const categories = largestFirst(status?.categories);
  const total = sum(categories);
  const mix = categories.slice(0, MIX_ROWS).map(([name, count]) => [name, count / total]);
  bars("mix-chart", mix, mix[0]?.[1]);
}
