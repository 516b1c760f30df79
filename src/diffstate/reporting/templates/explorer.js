// The choice of cell type, contrast and gene, and the tables.
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const colours = new Map(data.levels), directions = new Map(data.directions);
const state = { sort: "p_value", ascending: true };

const blank = (format) => (value) => (value === null ? "" : format(value));
const fixed = (digits) => blank((value) => value.toFixed(digits));
const chance = blank((value) => (value && value < 0.001 ? value.toExponential(1) : value.toPrecision(2)));
const GENE_COLUMNS = [
  ["gene", "Gene"], ["log2fc", "log2 fold change", fixed(2)],
  ["ci_low", "95% interval", (low, row) => (low === null ? "" : `${fixed(2)(low)} to ${fixed(2)(row.ci_high)}`)],
  ["p_value", "p-value", chance], ["fdr", "FDR", chance],
  ["pct_test", "% of cells, tested", fixed(0)], ["pct_reference", "% of cells, reference", fixed(0)],
];
const SET_COLUMNS = [
  ["name", "Gene set"], ["id", "Name"], ["direction", "Direction"], ["size", "Tested genes", fixed(0)],
  ["hits", "Hits", fixed(0)], ["p_value", "p-value", chance], ["fdr", "FDR", chance], ["genes", "Genes"],
];

function unpack(text) {
  const bytes = new DataView(Uint8Array.from(atob(text), (character) => character.charCodeAt(0)).buffer);
  return Float32Array.from({ length: bytes.byteLength / 2 }, (_, index) => bytes.getInt16(2 * index, true) / 100);
}

const records = (columns) =>
  columns.p_value.map((_, index) => Object.fromEntries(Object.entries(columns).map(([key, all]) => [key, all[index]])));
const filled = (columns, rows) => columns.filter(([key]) => rows.some((row) => (row[key] ?? "") !== ""));
const cells = (columns, row) =>
  columns.map(([key, , format]) => (format ? html("td", { class: "n" }, format(row[key], row)) : html("td", {}, row[key])));

function sampleColour(value) {
  if (colours.size) return colours.get(value);
  const [low, high] = state.range;
  return `color-mix(in oklab, #d55e00 ${(100 * (value - low)) / (high - low)}%, #0072b2)`;
}

function sampleTitle(index) {
  const { samples, condition, cells } = state.type;
  return `${samples[index]} (${condition[index]}${cells[index] === null ? "" : `, ${cells[index]} cells`})`;
}

const dotSize = () => (state.type.samples.length > 60 ? 2.5 : 4.5);

function chooseCellType(index, contrast) {
  const type = (state.type = data.cellTypes[index]), { x, y, shares } = type.mds;
  $("cell-type").selectedIndex = index;
  state.values = unpack(type.values);
  state.range = colours.size ? null : extent(type.condition);
  const [first, second] = shares.map((share, axis) => `Dimension ${axis + 1} (${Math.round(100 * share)}%)`);
  const plot = chart($("mds"), extent(x), extent(y), first, second);
  type.condition.forEach((value, i) => dot(plot, x[i], y[i], sampleColour(value), sampleTitle(i), dotSize()));
  const keys = colours.size ? [...colours] : [["low", "#0072b2"], ["high", "#d55e00"]];
  $("legend").replaceChildren(`Samples by ${data.condition}: `, ...keys.map(([level, colour]) => {
    const mark = html("b", {}, "● ");
    mark.style.color = colour;
    return html("span", {}, mark, level);
  }));
  $("contrast").replaceChildren(...type.contrasts.map(({ name }) => html("option", {}, name)));
  chooseContrast(Math.max(type.contrasts.findIndex(({ name }) => name === contrast), 0));
}

function chooseContrast(index) {
  const list = (state.list = state.type.contrasts[index]), rows = (state.rows = records(list.rows));
  $("contrast").selectedIndex = index;
  $("direction").textContent = directions.get(list.name);
  const rest = rows.length > list.hits ? "The table adds the best of the rest, in italics."
    : rows.length < list.hits ? `The table has the best ${rows.length.toLocaleString("en")}.` : "The table has them all.";
  $("shown").textContent = `${list.hits.toLocaleString("en")} of ${list.tested.toLocaleString("en")} genes are hits. ${rest}`;
  drawHistogram(list.histogram);
  drawVolcano(unpack(list.cloud));
  drawSets(list.sets);
  state.gene = rows.find((row) => row.gene === state.gene?.gene) ?? rows[0];
  drawTable();
  drawGene();
}

function drawHistogram(bins) {
  const { root, x, y } = chart($("histogram"), [0, 1], [0, 1.05 * Math.max(...bins, 1)], "p-value", "Genes");
  bins.forEach((n, i) => root.append(
    svg("rect", { x: x(i / 20) + 0.5, y: y(n), width: x(0.05) - x(0) - 1, height: y(0) - y(n), fill: "#7a8591" })));
}

function drawVolcano(flat) {
  const points = Array.from({ length: flat.length / 3 }, (_, i) => flat.subarray(3 * i, 3 * i + 3));
  state.volcano = null;
  $("volcano").parentElement.hidden = !points.length;
  if (!points.length) return;
  const [xRange, yRange] = [0, 1].map((axis) => extent(points.map((point) => point[axis])));
  const plot = chart($("volcano"), xRange, yRange, "log2 fold change", "−log10 p");
  cloud(plot, points.filter(([, , hit]) => !hit), "#b8b8b8");
  cloud(plot, points.filter(([fold, , hit]) => hit && fold >= 0), "#d55e00");
  cloud(plot, points.filter(([fold, , hit]) => hit && fold < 0), "#0072b2");
  state.volcano = { ...plot, ring: plot.root.appendChild(svg("circle", { r: 6, fill: "none", stroke: "black" })) };
}

function drawSets(sets) {
  $("enrichment").hidden = !sets;
  if (!sets) return;
  const rows = records(sets).map((row) => ({ ...row, id: row.id === row.name ? "" : row.id }));
  const columns = filled(SET_COLUMNS, rows);
  $("sets-shown").textContent = rows.length
    ? `The best sets at 5% FDR, at most ${data.mostSets} in each direction.` : "No gene set reaches 5% FDR.";
  $("sets").replaceChildren(
    html("thead", {}, html("tr", {}, ...columns.map(([, title, format]) => html("th", format ? { class: "n" } : {}, title)))),
    html("tbody", {}, ...rows.map((row) => html("tr", {}, ...cells(columns, row)))));
}

function sortHeading([key, title, format]) {
  const button = html("button", {}, title), heading = html("th", format ? { class: "n" } : {}, button);
  if (key === state.sort) heading.setAttribute("aria-sort", state.ascending ? "ascending" : "descending");
  heading.onclick = () => {
    Object.assign(state, { ascending: key !== state.sort || !state.ascending, sort: key });
    drawTable();
    $("hits").querySelector("[aria-sort] button").focus();
  };
  return heading;
}

function geneRow(columns, row) {
  const line = html("tr", { tabindex: 0, class: row.hit ? "" : "no-hit" }, ...cells(columns, row));
  if (row.remark) line.firstChild.append(html("small", {}, row.remark));
  line.classList.toggle("chosen", row === state.gene);
  line.onclick = () => {
    $("hits").querySelector(".chosen")?.classList.remove("chosen");
    line.classList.add("chosen");
    state.gene = row;
    drawGene();
  };
  line.onkeydown = (event) => event.key === "Enter" && line.click();
  return line;
}

function drawTable() {
  const wanted = $("search").value.trim().toLowerCase(), { sort, ascending } = state;
  const order = (a, b) => (typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : a - b);
  const rows = state.rows.filter((row) => row.gene.toLowerCase().includes(wanted));
  rows.sort((a, b) => order(a[sort], b[sort]) * (ascending ? 1 : -1));
  const columns = filled(GENE_COLUMNS, state.rows);
  $("matches").textContent = !wanted ? "" : rows.length ? `${rows.length} found` : "None here; results.csv has all genes.";
  $("hits").replaceChildren(
    html("thead", {}, html("tr", {}, ...columns.map(sortHeading))),
    html("tbody", {}, ...rows.map((row) => geneRow(columns, row))));
}

function drawGene() {
  const { gene, type, volcano } = state, n = type.samples.length;
  $("gene").parentElement.hidden = !gene;
  if (!gene) return;
  const start = n * type.genes.indexOf(gene.gene), values = state.values.subarray(start, start + n);
  const levels = colours.size ? [...colours.keys()].filter((level) => type.condition.includes(level)) : null;
  const xRange = levels ? [-0.5, levels.length - 0.5] : state.range;
  const plot = chart($("gene"), xRange, extent(values), data.condition, "log2 counts per million", levels);
  $("gene-name").textContent = `${gene.gene} in ${type.name}`;
  type.condition.forEach((value, i) => {
    const across = levels ? levels.indexOf(value) + 0.5 * (((i * 0.618) % 1) - 0.5) : value;
    dot(plot, across, values[i], sampleColour(value), `${sampleTitle(i)}: ${values[i].toFixed(2)}`, dotSize());
  });
  if (volcano) fill(volcano.ring, { cx: volcano.x(gene.log2fc), cy: volcano.y(-Math.log10(Math.max(gene.p_value, 1e-300))) }, []);
}

$("cell-type").append(...data.cellTypes.map(({ name }) => html("option", {}, name)));
$("cell-type").onchange = () => chooseCellType($("cell-type").selectedIndex, state.list.name);
$("contrast").onchange = () => chooseContrast($("contrast").selectedIndex);
$("search").oninput = drawTable;
for (const link of document.querySelectorAll("a[data-place]")) {
  link.onclick = () => {
    const [type, contrast] = JSON.parse(link.dataset.place);
    chooseCellType(data.cellTypes.findIndex(({ name }) => name === type), contrast);
  };
}
chooseCellType(0);
