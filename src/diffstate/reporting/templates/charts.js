// Small SVG charts. Labels only ever enter the page as text nodes or attribute values.
const WIDTH = 380, HEIGHT = 290, LEFT = 52, RIGHT = 12, TOP = 10;

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function extent(values) {
  const low = values.reduce((a, b) => Math.min(a, b), Infinity), high = values.reduce((a, b) => Math.max(a, b), -Infinity);
  const margin = (high - low) * 0.06 || 0.5;
  return [low - margin, high + margin];
}

function roundTicks([low, high]) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (power * factor) <= 6);
  const ticks = [];
  for (let n = Math.ceil(low / step); n * step <= high; n++) ticks.push([n * step, String(+(n * step).toPrecision(6))]);
  return ticks;
}

// Empty axes in `holder`. `names` replaces the numbers on the x axis.
function chart(holder, xRange, yRange, xLabel, yLabel, names) {
  const slanted = names && names.length * Math.max(...names.map((name) => name.length)) > 44;
  const bottom = HEIGHT - (slanted ? 84 : 42);
  const x = (value) => LEFT + ((value - xRange[0]) / (xRange[1] - xRange[0])) * (WIDTH - LEFT - RIGHT);
  const y = (value) => bottom - ((value - yRange[0]) / (yRange[1] - yRange[0])) * (bottom - TOP);
  const root = svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${yLabel} against ${xLabel}` });
  const write = (text, across, down, anchor, turn = 0) =>
    root.append(svg("text", { transform: `translate(${across} ${down}) rotate(${turn})`, "text-anchor": anchor }, text));
  for (const [value, text] of roundTicks(yRange)) {
    root.append(svg("path", { d: `M${LEFT} ${y(value)}H${WIDTH - RIGHT}`, stroke: "#eceef0" }));
    write(text, LEFT - 6, y(value) + 4, "end");
  }
  for (const [value, text] of names ? names.entries() : roundTicks(xRange)) {
    if (slanted) write(text.length > 14 ? text.slice(0, 13) + "…" : text, x(value) + 3, bottom + 12, "end", -40);
    else write(text, x(value), bottom + 16, "middle");
  }
  root.append(svg("path", { d: `M${LEFT} ${TOP}V${bottom}H${WIDTH - RIGHT}`, stroke: "#565d66", fill: "none" }));
  write(xLabel, (LEFT + WIDTH - RIGHT) / 2, HEIGHT - 6, "middle");
  write(yLabel, 12, (TOP + bottom) / 2, "middle", -90);
  holder.replaceChildren(root);
  return { root, x, y };
}

function dot({ root, x, y }, across, up, colour, title, r) {
  root.append(svg("circle", { cx: x(across), cy: y(up), r, fill: colour, "fill-opacity": 0.8 }, svg("title", {}, title)));
}

// Many points as one path, which draws far faster than a circle each.
function cloud({ root, x, y }, points, colour) {
  const d = points.map(([across, up]) => `M${x(across).toFixed(1)} ${y(up).toFixed(1)}h0`).join("");
  root.append(svg("path", { d, stroke: colour, "stroke-width": 4, "stroke-linecap": "round" }));
}
