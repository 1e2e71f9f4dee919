// The blocks that are live at the chosen moment, by call stack: callers above, and callees below.
/* global $, decodeTag, element, formatPercent, formatSize, shorten, showTip, swatch, tipRow */
/* exported showFlame */

const ROW_PIXELS = 18;
const MOST_ROWS = 200;

// Narrower frames could not be seen, and leaving them out bounds the number of elements.
const LEAST_WIDTH = 0.002;

// PyTorch puts two such frames around each call of a module.
const MODULE_CALL = /^module\.py:\d+ \w*_call_impl$/;

// Gives the root. A node has its bytes, those of each colour's slot, and its callees by name.
function flameTree({ trace: { blocks, stacks }, painted, moment }) {
  const makeNode = name => ({ name, bytes: 0, slots: [], callees: new Map() });
  const names = [];
  const nameOf = tag => names[tag] || (names[tag] = decodeTag(blocks.tagBytes(tag)));
  const leaves = new Map();
  for (let i = 0; i < blocks.count && blocks.from[i] <= moment; i++) {
    if (moment < blocks.to[i]) {
      const key = `${stacks.of[i]} ${blocks.tag[i]} ${painted.slots[i]}`;
      leaves.set(key, { block: i, bytes: blocks.bytes[i] + (leaves.get(key)?.bytes || 0) });
    }
  }
  const root = makeNode("all");
  for (const { block, bytes } of leaves.values()) {
    const frames = stacks.of[block] === 0 ? [nameOf(blocks.tag[block])] : [];
    for (let stack = stacks.of[block]; stack !== 0; stack = stacks.callers[stack]) {
      frames.push(nameOf(stacks.names[stack]));
    }
    const path = [root];
    for (const name of frames.reverse().filter(frame => !MODULE_CALL.test(frame))) {
      const { callees } = path[path.length - 1];
      path.push(callees.get(name) || callees.set(name, makeNode(name)).get(name));
    }
    for (const node of path) {
      node.bytes += bytes;
      node.slots[painted.slots[block]] = bytes + (node.slots[painted.slots[block]] || 0);
    }
  }
  return root;
}

// A frame is striped with the colours of what it holds.
function frameButton({ groups, painted }, node, total) {
  const made = element("button", "", `${shorten(node.name, 200)} · ${formatSize(node.bytes)}`);
  let edge = 0;
  const stops = node.slots.flatMap((bytes, slot) =>
    `${painted.colours[slot]} ${edge}% ${edge += 100 * bytes / node.bytes}%`);
  made.style.background = `linear-gradient(to right, ${stops.join()})`;
  const nameOf = slot =>
    (slot < painted.shown.length ? groups.name(painted.shown[slot]) : "others");
  made.onpointermove = event => showTip([
    element("b", "", shorten(node.name, 400)),
    tipRow("Holds", `${formatSize(node.bytes)}, ${formatPercent(node.bytes / total)}`),
    ...node.slots.flatMap((bytes, slot) =>
      tipRow([swatch(painted.colours[slot]), shorten(nameOf(slot), 60)], formatSize(bytes))),
  ], event);
  made.onpointerleave = () => showTip([]);
  return made;
}

// `path` leads from the root to the frame that fills the width.
function showFlame(state, path = [flameTree(state)]) {
  const frames = [];
  let rows = 0;
  const add = (trail, left, width) => {
    const made = frameButton(state, trail[trail.length - 1], path[0].bytes);
    Object.assign(made.style, {
      left: `${100 * left}%`, width: `${100 * width}%`, top: `${(trail.length - 1) * ROW_PIXELS}px`,
    });
    made.onclick = () => showFlame(state, trail);
    frames.push(made);
    rows = Math.max(rows, trail.length);
  };
  const addCallees = (trail, left) => {
    const callees = [...trail[trail.length - 1].callees.values()];
    for (const callee of callees.sort((a, b) => b.bytes - a.bytes)) {
      const width = callee.bytes / path[path.length - 1].bytes;
      if (width >= LEAST_WIDTH && trail.length < path.length + MOST_ROWS) {
        add([...trail, callee], left, width);
        addCallees([...trail, callee], left);
        left += width;
      }
    }
  };
  path.forEach((_, depth) => add(path.slice(0, depth + 1), 0, 1));
  addCallees(path, 0);
  $("#stacks").hidden = path[0].bytes === 0;
  $("#flame").style.height = `${rows * ROW_PIXELS}px`;
  $("#flame").replaceChildren(...frames);
}
