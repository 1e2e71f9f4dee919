// The parts of the page that are words and tables.
/* global $, counted, element, formatCount, formatPercent, formatSize, highest, holdersAt,
   printable, shorten, swatch */
/* exported showChoices, showFacts, showHolders, showLegend */

const FIRST_HOLDERS = 12;
const MORE_HOLDERS = 200;

function button(text, onclick) {
  return Object.assign(element("button", "", ...[].concat(text)), { onclick });
}

function tableRow(cell, name, ...values) {
  return element("tr", "", element(cell, "name", name),
    ...values.map(value => element(cell, "", value)));
}

function fill(section, selector, children) {
  $(section).hidden = children.length === 0;
  $(`${section} ${selector}`).replaceChildren(...children);
}

function showHeader({ title, subtitle, verdict, tiles, version }) {
  document.title = `${printable(title)} · gpumem`;
  $("#title").textContent = printable(title);
  $("#subtitle").textContent = printable(subtitle);
  $("#version").textContent = `Made by gpumem ${version}`;
  if (verdict) {
    const className = { true: "good", false: "bad" }[verdict.passed] || "faint";
    Object.assign($("#verdict"), { hidden: false, textContent: verdict.text, className });
  }
  $("#tiles").append(...tiles.map(({ label, value, detail = "" }) => element("div", "",
    element("dt", "", label), element("dd", "value", value), element("dd", "faint", detail))));
}

function entry({ title, message, command, moment, expected }, goTo) {
  const made = element("div", expected ? "entry expected" : "entry",
    element("b", "", printable(title)));
  if (moment !== undefined && goTo) {
    made.append(button(`Show event ${formatCount(moment)}`, () => goTo(moment)));
  }
  made.append(message ? element("pre", "", printable(message)) : "",
    command ? element("pre", "command", printable(command)) : "");
  return made;
}

function assertionRow({ name, value, max_value: most, passed }) {
  const number = given => (typeof given === "number"
    ? given.toLocaleString("en-US", { maximumSignificantDigits: 10 }) : "none");
  return tableRow("td", printable(name), number(value), number(most),
    element("b", passed ? "good" : "bad", passed ? "passed" : "violated"));
}

// `goTo` shows a moment in the charts, if there are any.
function showFacts(facts, goTo) {
  showHeader(facts);
  for (const list of ["failures", "findings", "refusals"]) {
    fill(`#${list}`, ".entries", facts[list].map(item => entry(item, goTo)));
  }
  fill("#assertions", "table", facts.assertions.map(assertionRow));
  $("#assertions table").prepend(tableRow("th", "Name", "Measured", "At most", "Result"));
  fill("#allocators", "table", (facts.allocators || []).map((cells, position) =>
    tableRow(position === 0 ? "th" : "td", ...cells.map(printable))));
  $("#allocators p").textContent = printable(facts.advice || "");
  fill("#notes", "ul", facts.notes.map(note => element("li", "", printable(note))));
}

function showLegend(curves) {
  $("#legend").append(...curves.map(({ name, colour }) => {
    const stroke = element("i", "");
    stroke.style.color = `var(--${colour})`;
    return element("span", "", stroke, name);
  }));
}

// Buttons of which one is pressed.
function showChoices(selector, names, first, choose) {
  const press = chosen => buttons.forEach((each, position) =>
    each.setAttribute("aria-pressed", position === chosen));
  const buttons = names.map((name, position) => button(name, () => {
    press(position);
    choose(position);
  }));
  press(first);
  $(selector).append(...buttons);
}

function holderRow(name, { bytes, blocks }, live, colour) {
  const bar = element("div", "");
  Object.assign(bar.style, { width: `${100 * bytes / live}%`, background: colour });
  const row = tableRow("td", name, formatSize(bytes), formatPercent(bytes / live),
    blocks > 0 ? formatCount(blocks) : "");
  row.append(element("td", "share", bar));
  return row;
}

function showHolders(state, change, most = FIRST_HOLDERS) {
  const { trace, groups, painted, moment, peak, focus, theme } = state;
  const live = highest(trace.live, moment, moment).bytes;
  const holders = holdersAt(trace, groups, moment);
  const sum = (list, key) => list.reduce((total, holder) => total + holder[key], 0);
  const total = Math.max(live, sum(holders, "bytes"));
  const rest = holders.length > most + 1 ? holders.slice(most) : [];
  const rows = holders.slice(0, holders.length - rest.length).map(holder => {
    const { group } = holder;
    const name = button([swatch(painted.colourOf(group)), shorten(groups.name(group), 1000)]);
    const row = holderRow(name, holder, total, painted.colourOf(group));
    row.className = group === focus ? "group focused" : "group";
    row.title = "Click to pick it out in the charts";
    row.onclick = () => change({ focus: group === focus ? null : group });
    return row;
  });
  if (rest.length > 0) {
    const more = button(`${counted(rest.length, "other")}…`,
      () => showHolders(state, change, most + MORE_HOLDERS));
    rows.push(holderRow(more, { bytes: sum(rest, "bytes"), blocks: sum(rest, "blocks") }, total,
      theme.other));
  }
  const small = total - sum(holders, "bytes");
  if (small > 0 && state.facts.aggregated) {
    rows.push(holderRow("small blocks, left out", { bytes: small }, total, theme.other));
  }
  const top = state.facts.incomplete ? "the most known" : "the peak";
  $("#to-peak").textContent = `Back to ${top}`;
  $("#holders h2").textContent = `Held ${moment === peak.moment ? `at ${top}, ` : ""}after ` +
    `event ${formatCount(moment)}: ${formatSize(total)}`;
  $("#to-peak").hidden = moment === peak.moment && focus === null;
  const header = tableRow("th", state.grouping, "Bytes", "Share", "Blocks", "");
  fill("#holders", "table", [header, ...rows]);
}
