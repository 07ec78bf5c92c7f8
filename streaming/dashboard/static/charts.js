// The two kinds of chart on the page, drawn by Plotly.

const OPTIONS = { displayModeBar: false, responsive: true };
const GAP_MS = 5000;

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

// Plotly reads some HTML in labels, and a category's name is only text.
const asText = (name) => name.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function draw(id, trace, xaxis, yaxis) {
  const axis = { fixedrange: true, automargin: true, zeroline: false, gridcolor: colour("line") };
  const layout = {
    margin: { l: 8, r: 8, t: 8, b: 8 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { color: colour("ink"), family: "system-ui, sans-serif", size: 13 },
    bargap: 0.3,
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis },
  };
  Plotly.react(id, [trace], layout, OPTIONS);
}

/** `shares` is a list of [name, share], best first. Room is kept for `rows`, so that bars hold their width. */
export function bars(id, shares, { tone, rows = 5, widest = 1 }) {
  const trace = {
    type: "bar",
    orientation: "h",
    y: shares.map(([name]) => asText(name)),
    x: shares.map(([, share]) => share),
    texttemplate: "%{x:.0%}",
    textposition: "outside",
    hoverinfo: "skip",
    marker: { color: colour(tone), cornerradius: 3 },
  };
  const range = [Math.max(rows, shares.length) - 0.5, -0.5];
  const names = { type: "category", range, dtick: 1, showgrid: false, ticklabelstandoff: 6, visible: shares.length > 0 };
  draw(id, trace, { visible: false, range: [0, 1.22 * widest] }, names);
}

/** One field of the samples over time. The line breaks where the job was silent. */
export function timeline(id, samples, field, tone) {
  const points = samples.flatMap((sample, index) => {
    const point = [new Date(sample.at), sample[field]];
    return index && sample.at - samples[index - 1].at > GAP_MS ? [[point[0], null], point] : [point];
  });
  const trace = {
    type: "scatter",
    mode: "lines",
    x: points.map(([time]) => time),
    y: points.map(([, value]) => value),
    hovertemplate: "%{y:,.0f} at %{x|%H:%M:%S}<extra></extra>",
    line: { color: colour(tone), width: 2 },
  };
  const visible = points.length > 1;
  const highest = Math.max(5, ...samples.map((sample) => sample[field]));
  const time = { type: "date", tickformat: "%H:%M:%S", nticks: 4, showgrid: false, visible };
  draw(id, trace, time, { range: [-0.02 * highest, 1.1 * highest], tickformat: "~s", nticks: 5, visible });
}
