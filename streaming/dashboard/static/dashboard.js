// Polls the API and fills the page. Text from users only ever goes into textContent.

import { bars, timeline } from "./charts.js";

const MIX_ROWS = 25;
const element = (id) => document.getElementById(id);
const say = (id, text) => (element(id).textContent = text);
const whole = (number) => Math.round(number).toLocaleString("en");
const sum = (counts) => Object.values(counts).reduce((total, count) => total + count, 0);
let canSend = false;

async function ask(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, body && post).catch(() => {
    throw new Error("The dashboard's server does not answer.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function showOverview() {
  const { status, alive, history, can_classify, can_send } = await ask("overview");
  if (can_send && !canSend) element("user").value ||= "u1";
  canSend = can_send;
  say("submit", canSend ? "Search" : "Classify");
  element("query").disabled = element("submit").disabled = !can_classify;
  if (!can_classify) say("verdict", "Start the dashboard with --model to try queries.");

  const state = !status ? "no stream yet" : alive || status.state === "stopped" ? status.state : "not responding";
  say("state", state);
  element("state").classList.toggle("running", state === "running");
  if (!status) return;

  say("model", `model ${status.model}`);
  say("rate", alive ? whole(status.rate) : "–");
  say("lag", alive ? whole(status.lag) : "–");
  say("counted", whole(status.counted));
  say("abstained", whole(status.abstained));
  say("rejected", whole(sum(status.rejected)));
  element("rejected").title = Object.entries(status.rejected).map((entry) => entry.join(": ")).join("\n");
  timeline("rate-chart", history, "rate", "blue");
  timeline("lag-chart", history, "lag", "amber");

  const total = sum(status.categories);
  const mix = Object.entries(status.categories)
    .filter(([, count]) => count)
    .map(([name, count]) => [name, count / total])
    .sort((one, other) => other[1] - one[1])
    .slice(0, MIX_ROWS);
  bars("mix-chart", mix, { tone: "blue", rows: 12, widest: mix[0]?.[1] });
}

async function showProfile() {
  const user = element("user").value;
  const { profile, weight_now } = user ? await ask(`profile?${new URLSearchParams({ user })}`) : {};
  if (user !== element("user").value) return;
  if (profile) {
    const searches = `${whole(profile.searches)} ${profile.searches === 1 ? "search" : "searches"}`;
    const last = new Date(profile.updated_at).toLocaleString();
    say("summary", `${searches}, weight now ${weight_now.toFixed(1)}, last on ${last}`);
  } else {
    say("summary", user ? `${user} has no profile.` : "Type an id to see that user's interests.");
  }
  const shares = (profile?.top ?? []).map(({ category, score }) => [category, score]);
  bars("profile-chart", shares, { tone: "green" });
}

async function tryQuery() {
  const search = { query: element("query").value, user: element("user").value };
  const { result } = await ask("classify", search);
  const words = result.words.map(({ word, weight }) => {
    const item = document.createElement("li");
    item.textContent = `${word} +${weight.toFixed(2)}`;
    return item;
  });
  element("words").replaceChildren(...words);
  const shares = result.top.map(({ category, probability }) => [category, probability]);
  bars("answer-chart", shares, { tone: result.abstained ? "quiet" : "blue" });
  let verdict = result.abstained ? "The model abstains, so no profile changes." : `Classed as ${shares[0][0]}.`;
  if (canSend) {
    await ask("search", search);
    verdict += ` Sent through Kafka as ${search.user}.`;
  }
  say("verdict", verdict);
}

async function refresh() {
  try {
    await showOverview();
    await showProfile();
    element("problem").hidden = true;
  } catch (error) {
    say("problem", error.message);
    say("state", "unknown");
    element("state").classList.remove("running");
    element("problem").hidden = false;
  }
  setTimeout(refresh, 700);
}

element("search").addEventListener("submit", (event) => {
  event.preventDefault();
  tryQuery().catch((error) => say("verdict", error.message));
});
element("lookup").addEventListener("submit", (event) => event.preventDefault());
refresh();
