// Questions about a trace. Time is in moments: moment m is the state after m events.
/* global decodeTag, formatSize */
/* exported OTHER, addressAt, chooseGrouping, groupingsOf, highest, holdersAt, lastAtMost,
   makeGroups, paint, streamName */

const PALETTE = ["#4c7df0", "#f29b38", "#25b3a0", "#e2629b", "#9670e8",
  "#7fbf4d", "#45b6e6", "#e6c229", "#b5795a", "#5b6bb0"];

// A role has the same colour in every report. The first is "unknown".
const ROLE_COLOURS = ["#aab2c0", ...PALETTE];

// The slot of all groups without a colour of their own.
const OTHER = PALETTE.length;

// The position of the last value that is at most `value`, or -1.
function lastAtMost(values, value) {
  let low = 0;
  for (let high = values.length; low < high;) {
    const middle = (low + high) >>> 1;
    if (values[middle] <= value) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low - 1;
}

// The first of the moments in [from, to) at which the steps are highest.
function highest(steps, from, to) {
  let at = lastAtMost(steps.moments, from);
  const best = { moment: from, bytes: at < 0 ? 0 : steps.bytes[at] };
  for (at++; at < steps.moments.length && steps.moments[at] < to; at++) {
    if (steps.bytes[at] > best.bytes) {
      best.moment = steps.moments[at];
      best.bytes = steps.bytes[at];
    }
  }
  return best;
}

function addressAt(layout, offset) {
  const region = lastAtMost(layout.starts, offset);
  return `0x${(layout.addresses[region] + BigInt(offset - layout.starts[region])).toString(16)}`;
}

// A large id is a handle, that is, a pointer.
function streamName(id) {
  return id > 0xffffn ? `0x${id.toString(16)}` : `${id}`;
}

// Each gives a number of groups, the group of each block, and a group's name.
const GROUPINGS = {
  Tag: ({ blocks }) => ({
    count: blocks.tagCount,
    of: blocks.tag,
    name: group => decodeTag(blocks.tagBytes(group)),
  }),
  Size: ({ blocks }) => ({
    count: 32,
    of: new Uint8Array(blocks.count).map((_, i) => Math.log2(blocks.bytes[i] + 0.5) / 2),
    name: group => `${formatSize(4 ** group)} to ${formatSize(4 ** (group + 1))}`,
  }),
  Stream: ({ blocks, streams }) => ({
    count: streams.length,
    of: blocks.stream,
    name: group => `stream ${streamName(streams[group])}`,
  }),
  Role: ({ stacks }) => ({
    count: stacks.roleNames.length,
    of: stacks.roles,
    name: group => decodeTag(stacks.roleNames[group]),
  }),
};

const groupingsOf = ({ stacks }) =>
  Object.keys(GROUPINGS).filter(name => name !== "Role" || stacks?.roles.some(role => role > 0));

// Tags tell nothing if there is only one, or one for every block.
function chooseGrouping({ blocks }) {
  const telling = blocks.tagCount > 1 && (blocks.tagCount < blocks.count || blocks.count < 50);
  return telling ? "Tag" : "Size";
}

// Colours go to the groups that matter most, at the peak and over time. They are stacked with the
// longest-lived at the bottom, so that a band that is steady looks it.
function makeGroups(trace, grouping, peak) {
  const groups = GROUPINGS[grouping](trace);
  const { count, from, to, bytes } = trace.blocks;
  const [atPeak, area, age] = [0, 0, 0].map(() => new Float64Array(groups.count));
  let wholeArea = 0;
  for (let i = 0; i < count; i++) {
    const lifetime = to[i] - from[i];
    atPeak[groups.of[i]] += from[i] <= peak.moment && peak.moment < to[i] ? bytes[i] : 0;
    area[groups.of[i]] += bytes[i] * lifetime;
    age[groups.of[i]] += bytes[i] * lifetime * lifetime;
    wholeArea += bytes[i] * lifetime;
  }
  const score = group => atPeak[group] / peak.bytes + area[group] / wholeArea;
  const best = [];
  for (let group = 0; group < groups.count; group++) {
    if (area[group] > 0 && (best.length < OTHER || score(group) > score(best[OTHER - 1]))) {
      best.push(group);
      best.sort((a, b) => score(b) - score(a)).splice(OTHER);
    }
  }
  groups.colours = new Map(best.map((group, rank) =>
    [group, grouping === "Role" ? ROLE_COLOURS[group] : PALETTE[rank]]));
  groups.stacked = best.sort((a, b) => age[b] / area[b] - age[a] / area[a]);
  return groups;
}

// The slot of each block, and the group and colour of each slot. A focus leaves the rest grey.
function paint(groups, focus, theme) {
  const shown = focus === null ? groups.stacked : [focus];
  const slotOfGroup = new Uint8Array(groups.count).fill(OTHER);
  const colours = Array(OTHER + 1).fill(theme.other);
  shown.forEach((group, slot) => {
    slotOfGroup[group] = slot;
    colours[slot] = groups.colours.get(group) || theme.accent;
  });
  const slots = new Uint8Array(groups.of.length).map((_, i) => slotOfGroup[groups.of[i]]);
  return { shown, slots, colours, colourOf: group => colours[slotOfGroup[group]] };
}

// Largest first.
function holdersAt({ blocks }, groups, moment) {
  const holders = new Map();
  for (let i = 0; i < blocks.count && blocks.from[i] <= moment; i++) {
    if (moment < blocks.to[i]) {
      const group = groups.of[i];
      const holder = holders.get(group) || { group, bytes: 0, blocks: 0 };
      holder.bytes += blocks.bytes[i];
      holder.blocks++;
      holders.set(group, holder);
    }
  }
  return [...holders.values()].sort((a, b) => b.bytes - a.bytes);
}
