"use strict";
// Everything from the report enters the page as a text node, never as markup.

const { summary, report, own_frames: ownFrames } = JSON.parse(document.getElementById("data").textContent);
const WIDTH = 600;
const LEFT = 96;
const RIGHT = WIDTH - 8;

const styleOf = (side) => (side ? "second" : "first");
const byId = (id) => document.getElementById(id);
const offset = (bytes) => `${bytes < 0 ? "-" : "+"}0x${Math.abs(bytes).toString(16)}`;
const triple = (values) => `(${values.join(", ")})`;
const fileName = (frame) => `${frame.file.split("/").pop()}:${frame.line}`;
const place = (site, frame = site.frames.at(-1)) => (frame ? fileName(frame) : offset(site.offset));

const isWork = (access) => "stream" in access;
const streamName = (access) => (access.stream ? `stream ${access.stream}` : "null stream");
const workName = (access) => access.kernel ?? access.copy;
const placeOfAccess = (access, frame) => access.copy ?? place(access, frame);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child !== null));
  return node;
}
const html = (tag, style, ...children) => fill(document.createElement(tag), style ? { class: style } : {}, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const label = (x, y, text, style = "", anchor = "middle") => svg("text", { x, y, class: style, "text-anchor": anchor }, text);
const line = (x1, y1, x2, y2, style) => svg("line", { x1, y1, x2, y2, class: style });
const picture = (height, title, parts) =>
  svg("svg", { viewBox: `0 0 ${WIDTH} ${height}`, role: "img", "aria-label": title }, parts);

// One lane for each wave; of many waves, or of several workgroups, only those at fault.
function lanesOf(finding) {
  const { accesses } = finding;
  if (new Set(accesses.map((access) => String(access.workgroup))).size > 1) {
    return accesses.map((access, side) => ({ name: `${access.workgroup}: w${access.wave}`, sides: [side] }));
  }
  const all = Array.from({ length: Math.min(finding.waves, 8) }, (_, wave) => wave);
  const waves = [...new Set([...(finding.waves <= 8 ? all : []), ...accesses.map((access) => access.wave)])].sort((a, b) => a - b);
  return waves.map((wave) => ({ name: `wave ${wave}`, sides: [...accesses.keys()].filter((side) => accesses[side].wave === wave) }));
}

// The barriers and accesses, from left to right, in the order in which a wave meets them.
function eventsOf(finding) {
  const hasLooped = (access) => access.barrier_before !== null && access.offset < access.barrier_before.offset;
  const barriers = new Map();
  const events = finding.accesses.map((access, side) => {
    if (access.barrier_before) barriers.set(access.barriers_passed, access.barrier_before);
    if (access.barrier_after) barriers.set(access.barriers_passed + 1, access.barrier_after);
    return { side, order: [access.barriers_passed, 1 + hasLooped(access), access.offset] };
  });
  for (const [number, site] of barriers) events.push({ number, site, order: [number, 0, 0] });
  return events.sort((a, b) => a.order.map((key, at) => key - b.order[at]).find(Boolean) ?? 0);
}

function timeline(finding, frames) {
  const lanes = lanesOf(finding);
  const events = eventsOf(finding);
  const laneY = (lane) => 52 + 34 * lane;
  const bottom = laneY(lanes.length - 1) + 22;
  const sideY = (side) => laneY(lanes.findIndex((lane) => lane.sides.includes(side)));
  const parts = lanes.flatMap((lane, at) => [
    label(0, laneY(at) + 4, lane.name, lane.sides.length ? "" : "faint", "start"),
    line(LEFT, laneY(at), RIGHT, laneY(at), "lane"),
  ]);
  const marks = [];
  const points = [];
  events.forEach((event, at) => {
    const x = LEFT + ((RIGHT - LEFT) * (at + 0.5)) / events.length;
    if (event.site) {
      parts.push(line(x, 32, x, bottom, ""), label(x, 12, `barrier ${event.number}`), label(x, 26, place(event.site), "faint"));
      return;
    }
    const access = finding.accesses[event.side];
    const style = styleOf(event.side);
    const y = sideY(event.side);
    // Captions go on the side away from the line that joins the accesses.
    const [outer, inner] = finding.accesses.some((_, side) => y > sideY(side)) ? [y + 20, y - 6] : [y - 12, y + 15];
    points.push({ x, y });
    if (finding.wait?.access === event.side) {
      const reach = (RIGHT - LEFT) * Math.min(1.6 / events.length, 1 - (at + 0.5) / events.length);
      marks.push(line(x, y, x + reach, y, style), label(x + reach, inner, "still in flight", style, "end"));
    }
    marks.push(svg("circle", { cx: x, cy: y, r: 7, class: style }));
    marks.push(label(x, outer, `${access.operation}${access.operation === "barrier" ? ` ${access.barriers_passed + 1} at` : ""} ${place(access, frames[event.side])}`, style));
  });
  parts.push(...points.slice(1).map((to, at) => line(points[at].x, points[at].y, to.x, to.y, "both dashed")));
  parts.push(label((points[0].x + points.at(-1).x) / 2, bottom + 16, finding.cause.replaceAll("-", " "), "both"));
  return picture(bottom + 22, "The waves, their barriers and the accesses", [...parts, ...marks]);
}

// One lane for each stream, with the work in the order of the host's calls, and the wait that is missing.
function streamLanes(finding) {
  const [x, y] = [(side) => LEFT + ((RIGHT - LEFT) * (side + 0.5)) / 2, (side) => 36 + 56 * side];
  const parts = finding.accesses.flatMap((access, side) => [
    label(0, y(side) + 4, streamName(access), "", "start"),
    line(LEFT, y(side), RIGHT, y(side), "lane"),
    svg("rect", { x: x(side) - 70, y: y(side) - 7, width: 140, height: 14, class: styleOf(side) }),
    label(x(side), y(side) + (side ? 24 : -14), `${access.operation} by ${workName(access).split("(")[0].slice(-36)}`, styleOf(side)),
  ]);
  const missing = finding.accesses.every((access) => access.is_in_graph) ? "missing edge or wait" : "missing wait";
  parts.push(line(x(0) + 70, y(0), x(1) - 70, y(1), "both dashed"), label((x(0) + x(1)) / 2 + 12, y(0.5), missing, "both", "start"));
  return picture(y(1) + 34, "The streams and their work", parts);
}

// What each wave touches with its instruction, and where they meet.
function byteMap(finding) {
  const touched = finding.accesses.map((access) => [...access.wave_bytes, access.bytes]);
  const meet = (one, other) =>
    one.flatMap(([a, b]) => other.map(([c, d]) => [Math.max(a, c), Math.min(b, d)])).filter(([start, end]) => start < end);
  const rows = finding.accesses.map((access, side) => [`${isWork(access) ? streamName(access) : `wave ${access.wave}`} ${access.operation}`, styleOf(side), touched[side]]);
  if (touched.length > 1) rows.push([touched.length > 2 ? "all" : "both", "both", touched.reduce(meet)]);
  if (finding.variable) rows.unshift([finding.variable.name.slice(-13), "faint", [finding.variable.bytes]]);
  if (finding.check === "bounds" && finding.allocation) {
    // Only the end that is missed, so that a few bytes beyond a large allocation still show.
    const { start, size } = finding.allocation;
    const [from, to] = [Math.max(start, Math.min(touched[0][0][0], start + size - 64)), Math.min(start + size, Math.max(finding.overlap[1], start + 64))];
    rows.unshift([finding.cause === "use-after-free" ? "freed" : "allocated", "faint", [[Math.min(from, to), to]]]);
  }
  const edges = rows.flatMap(([, , ranges]) => ranges.flat());
  const [low, high] = [Math.min(...edges), Math.max(...edges)];
  const x = (byte) => LEFT + ((RIGHT - LEFT) * (byte - low)) / Math.max(high - low, 1);
  const address = (byte) => (finding.memory === "lds" ? String(byte) : `0x${byte.toString(16)}`);
  const parts = rows.flatMap(([name, style, ranges], row) => {
    const bar = (start, end, look) =>
      svg("rect", { x: x(start), y: 18 + 20 * row, width: Math.max(x(end) - x(start), 2), height: 14, class: look },
        svg("title", {}, `${address(start)}..${address(end)}`));
    return [label(0, 29 + 20 * row, name, style, "start"), bar(low, high, "band"), ...ranges.map(([a, b]) => bar(a, b, style))];
  });
  const bottom = 18 + 20 * rows.length;
  const example = x(finding.overlap[0]);
  parts.push(label(LEFT, 12, address(low), "faint", "start"), label(RIGHT, 12, address(high), "faint", "end"));
  parts.push(line(example, 16, example, bottom + 2, ""));
  parts.push(label(example, bottom + 15, `in this example: ${finding.overlap.map(address).join("..")}`, "", example < WIDTH / 2 ? "start" : "end"));
  return picture(bottom + 20, "The bytes that the waves touch", parts);
}

function source(access, side, ownFrame) {
  const isBarrier = access.operation === "barrier";
  const relation = isBarrier ? "called from " : "inlined into ";
  if (access.copy) return [html("p", styleOf(side), `${access.operation} by ${access.copy} in ${streamName(access)}`)];
  const who = isWork(access)
    ? `${access.operation} by ${access.kernel}, dispatch ${access.dispatch.index}, in ${streamName(access)}`
    : `${access.operation}${isBarrier ? " reached" : ""} by thread ${triple(access.thread)} in wave ${access.wave} of workgroup ${triple(access.workgroup)}`;
  const lines = access.frames.flatMap((frame, depth) => [
    html("div", "faint", `${depth ? relation : ""}${frame.function} at ${frame.file}:${frame.line}`),
    frame.text === null ? null : html("div", frame === ownFrame ? styleOf(side) : "", `${frame.line} | ${frame.text}`),
  ]);
  return [html("p", styleOf(side), who), html("pre", "", lines.length ? lines : html("div", "faint", "no debug information: compile with -g"))];
}

function disassembly(finding) {
  const lines = finding.listing.flatMap((entry) => {
    const sides = finding.accesses.flatMap((access, side) => (access.offset === entry.offset && (!isWork(access) || access.kernel === finding.kernel) ? [styleOf(side)] : []));
    const text = html("div", sides.length > 1 ? "both" : sides[0], `${offset(entry.offset).padEnd(8)} ${entry.instruction}`);
    return entry.follows_gap ? [html("div", "faint", "..."), text] : [text];
  });
  return html("pre", "", lines);
}

function callStack(frames) {
  return html("pre", "", frames.flatMap((frame) => [
    html("div", "faint", `${frame.function} at ${frame.file}${frame.line ? `:${frame.line}` : ""}`),
    frame.text === null ? null : html("div", "", `  ${frame.text.trim()}`),
  ]));
}

// Each with its heading.
function hostStacks(finding) {
  const works = finding.accesses.filter(isWork).map((access) => [`${workName(access).split("(")[0]} was called from`, access.called_from]);
  const stacks = works.length ? works : [["Launched from", finding.dispatch.launched_from]];
  const allocation = finding.memory === "global" && finding.allocation;
  if (allocation) stacks.push([`${allocation.size.toLocaleString("en")} bytes allocated by ${allocation.call}`, allocation.frames]);
  if (allocation && allocation.freed_by) stacks.push([`Freed by ${allocation.freed_by.call}`, allocation.freed_by.frames]);
  return stacks.filter(([, frames]) => frames.length).flatMap(([heading, frames]) => [html("h3", "", heading), callStack(frames)]);
}

function body(finding, frames) {
  const { index, grid, workgroup_size: size, label: testLabel, device } = finding.dispatch;
  const { argument } = finding;
  const otherLabels = finding.labels.filter((other) => other !== testLabel);
  const facts = [
    `dispatch ${index}: ${grid.join("x")} workgroups of ${size.join("x")} threads`,
    device && `device ${device.number} (${device.name})`,
    argument && `byte ${argument.offset} of argument ${argument.index}${argument.name ? `, ${argument.name}` : ""}`,
    testLabel && `label ${testLabel}`,
    otherLabels.length && `also under ${otherLabels.join(", ")}`,
    finding.ranks.length && `ranks ${finding.ranks.join(", ")}`,
    `id:${finding.id}`,
    finding.suppressed_by && `suppressed by ${finding.suppressed_by}`,
  ];
  const hint = finding.hint.split("`").map((text, at) => (at % 2 ? html("code", "", text) : text));
  const isAboutMemory = finding.overlap[0] < finding.overlap[1];
  const pictures = html("div", "", finding.check === "streams" ? [html("h3", "", "Streams"), streamLanes(finding)] : [html("h3", "", "Waves"), timeline(finding, frames)],
    isAboutMemory ? [html("h3", "", finding.memory === "lds" ? "LDS bytes" : "Global memory"), byteMap(finding)] : []);
  const code = html("div", "", html("h3", "", "Source"), finding.accesses.flatMap((access, side) => source(access, side, frames[side])),
    hostStacks(finding),
    html("h3", "", "Disassembly"), disassembly(finding));
  return html("div", "body", html("p", "hint", hint), html("p", "faint", facts.filter(Boolean).join(" · ")), html("div", "columns", pictures, code));
}

// A finding is drawn when it is first opened, so a thousand of them cost a thousand lines.
function entryOf(finding, number) {
  const frames = finding.accesses.map((access, side) => access.frames[ownFrames[number][side]]);
  const places = [...new Set(finding.accesses.map((access, side) => placeOfAccess(access, frames[side])))].join(" and ");
  const severity = finding.suppressed_by ? "suppressed" : finding.severity;
  const card = html("details", "", html("summary", "", html("strong", severity, severity), html("span", "", `${finding.kind}, ${finding.cause}`),
    html("span", "faint", `${places}, ${finding.count === 1 ? "once" : `${finding.count.toLocaleString("en")} times`}`), html("code", "", finding.kernel)));
  const draw = () => card.open && card.children.length === 1 && card.append(body(finding, frames));
  card.id = finding.id;
  card.open = number < 3 || location.hash === `#${finding.id}`;
  card.addEventListener("toggle", draw);
  draw();
  const files = finding.accesses.flatMap((access) => access.frames.map((frame) => frame.file));
  const words = [card.firstChild.textContent, finding.id, finding.dispatch.label, ...finding.labels, ...files].join(" ").toLowerCase();
  return { card, severity, words, kernel: finding.kernel };
}

function showFindings() {
  const entries = [...report.findings, ...report.suppressed].map(entryOf);
  const [kernel, severity, search] = ["kernel", "severity", "search"].map(byId);
  for (const name of new Set(entries.map((entry) => entry.kernel).sort())) kernel.add(new Option(name, name));
  for (const entry of entries) byId("findings").append(entry.card);
  const filter = () => {
    const fits = (entry) =>
      ["", entry.kernel].includes(kernel.value) && ["", entry.severity].includes(severity.value) && entry.words.includes(search.value.toLowerCase());
    for (const entry of entries) entry.card.hidden = !fits(entry);
    byId("shown").textContent = `${entries.filter(fits).length} of ${entries.length} shown`;
  };
  for (const event of ["input", "change"]) byId("filters").addEventListener(event, filter);
  byId("filters").hidden = entries.length === 0;
  filter();
}

function showKernels() {
  const row = (tag, cells) => html("tr", "", cells.map((cell) => html(tag, "", cell.toLocaleString("en"))));
  const table = html("table", "", row("th", ["Kernel", "Target", "Dispatches", "Accesses", "Sites instrumented"]));
  for (const { name, target, dispatches, accesses, instrumented, sites } of report.kernels) {
    table.append(row("td", [name, target, dispatches, accesses, `${instrumented} of ${sites}`]));
  }
  byId("kernels").append(table);
  byId("kernels").hidden = report.kernels.length === 0;
}

fill(byId("verdict"), { class: report.verdict }, [report.verdict]);
byId("summary").textContent = summary;
fill(byId("messages"), {}, [
  report.reasons.map((text) => html("li", "error", text)),
  report.unmatched_suppressions.map((text) => html("li", "warning", `this suppression matched nothing: ${text}`)),
  report.notices.map((text) => html("li", "faint", text)),
]);
showFindings();
showKernels();
