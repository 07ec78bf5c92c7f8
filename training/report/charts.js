"use strict";

const metrics = JSON.parse(document.getElementById("metrics").textContent);
const BLUE = "#2563c9";
const ORANGE = "#d9730d";
const MOST_CELLS_WITH_NUMBERS = 30;

// Plotly reads tags in labels, and a category's name is only text.
const asText = (name) => name.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const share = (text, range) => ({ title: { text }, tickformat: ".0%", range, gridcolor: "#eceff3", zeroline: false });

function draw(id, traces, layout) {
  const font = { family: "system-ui, sans-serif", color: "#1c2430" };
  // Without dragging, a swipe on a chart scrolls the page.
  const base = { font, height: 340, margin: { t: 8, r: 16, b: 48, l: 60 }, showlegend: false, dragmode: false };
  Plotly.newPlot(id, traces, { ...base, ...layout }, { responsive: true, displayModeBar: false });
}

function drawCoverage(curve, chosen) {
  const trace = (points) => ({
    x: points.map((point) => point.coverage),
    y: points.map((point) => point.precision),
    customdata: points.map((point) => point.min_confidence),
    hovertemplate: "At %{customdata:.2f}: answers %{x:.1%}, right on %{y:.1%}<extra></extra>",
  });
  const marker = { color: ORANGE, size: 11 };
  const label = { text: [`threshold ${chosen.min_confidence.toFixed(2)}`], textposition: "bottom left" };
  draw(
    "coverage",
    [
      { ...trace(curve), mode: "lines", line: { color: BLUE, width: 2.5 } },
      { ...trace([chosen]), ...label, mode: "markers+text", marker, cliponaxis: false },
    ],
    { xaxis: share("Answered", [0, 1.02]), yaxis: share("Right when answered") },
  );
}

function drawReliability(bins) {
  const most = Math.max(...bins.map((bin) => bin.rows));
  const diagonal = { x: [0, 1], y: [0, 1], mode: "lines", line: { color: "#9aa4b1", dash: "dot" }, hoverinfo: "skip" };
  const measured = {
    x: bins.map((bin) => bin.confidence),
    y: bins.map((bin) => bin.accuracy),
    customdata: bins.map((bin) => bin.rows),
    mode: "lines+markers",
    marker: { color: BLUE, size: bins.map((bin) => 5 + 15 * Math.sqrt(bin.rows / most)) },
    hovertemplate: "%{customdata:,} rows: confidence %{x:.1%}, right on %{y:.1%}<extra></extra>",
  };
  draw("reliability", [diagonal, measured], { xaxis: share("Confidence", [0, 1.03]), yaxis: share("Right", [0, 1.05]) });
}

function drawConfusion(categories, counts) {
  const names = categories.map((figures) => asText(figures.category));
  const axis = (text) => ({ title: { text, standoff: 16 }, type: "category", automargin: true, showgrid: false, ticks: "" });
  const heatmap = {
    type: "heatmap",
    x: names,
    y: names,
    z: counts.map((row, at) => row.map((count) => count / Math.max(categories[at].rows, 1))),
    zmin: 0,
    zmax: 1,
    customdata: counts,
    text: counts.map((row) => row.map((count) => count || "")),
    texttemplate: names.length <= MOST_CELLS_WITH_NUMBERS ? "%{text}" : "",
    textfont: { size: 11 },
    // Steep near zero, so that a confusion of a few per cent shows.
    colorscale: [[0, "#ffffff"], [0.1, "#c5d8f5"], [0.5, "#5b8fdd"], [1, "#143f87"]],
    colorbar: { tickformat: ".0%", thickness: 12, outlinewidth: 0 },
    hovertemplate: "%{y} → %{x}: %{customdata:,} (%{z:.1%})<extra></extra>",
  };
  const height = Math.min(180 + 26 * names.length, 1100);
  draw("confusion", [heatmap], { height, xaxis: axis("Answer"), yaxis: { ...axis("Label"), autorange: "reversed" } });
}

drawCoverage(metrics.precision_against_coverage, metrics.answered);
drawReliability(metrics.reliability);
drawConfusion(metrics.categories, metrics.confusion);
