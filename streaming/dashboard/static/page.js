// What the panels share: the page's elements and the API. Text from users only ever goes into textContent.

export const element = (id) => document.getElementById(id);
export const whole = (number) => Math.round(number).toLocaleString("en");
export const percent = (share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);

/** Unchanged text is left alone: rewriting it would end a selection, and make a screen reader repeat it. */
export function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export const say = (id, text) => write(element(id), text);

/** Make a list show `rows`, each an array of texts for the cells of the list's template. Returns its items. */
export function fill(id, rows) {
  const list = element(id);
  const template = element(list.dataset.template).content.firstElementChild;
  while (list.children.length > rows.length) list.lastElementChild.remove();
  while (list.children.length < rows.length) list.append(template.cloneNode(true));
  rows.forEach((texts, row) => {
    list.children[row].querySelectorAll("span").forEach((cell, column) => write(cell, texts[column]));
  });
  return [...list.children];
}

/** GET, or POST if there is a `body`. Every request has a time limit, since a frozen server never refuses one. */
export async function ask(path, { body, seconds = 3 } = {}) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  let response, text;
  try {
    response = await fetch(`api/${path}`, { ...post, signal: AbortSignal.timeout(1000 * seconds) });
    text = await response.text();
  } catch (error) {
    const how = error.name === "TimeoutError" ? `gave no answer in ${seconds} s` : "cannot be reached";
    throw new Error(`The dashboard's server ${how}.`);
  }
  if (!response.ok) throw new Error(text);
  return JSON.parse(text);
}
