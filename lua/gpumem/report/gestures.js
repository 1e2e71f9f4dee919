// Hovering, zooming and panning. A view is a range of moments, `from` and `to`, and a range of the
// address map, `low` and `high`, as shares of its height.
/* global $, element */
/* exported listen, showTip, wholeView, zoomed */

const FEWEST_MOMENTS = 4;
const LEAST_SHARE = 2 ** -32;

// A pointer that moves less than this has clicked.
const DRAG_PIXELS = 5;

const wholeView = trace => ({ from: 0, to: trace.events + 1, low: 0, high: 1 });

// The part of a range between two shares of it, which may lie outside, kept within [0, end].
function subrange(start, stop, [first, last], least, end) {
  const length = Math.min(Math.max((stop - start) * (last - first), least), end);
  const middle = start + (stop - start) * (first + last) / 2;
  const begin = Math.max(0, Math.min(middle - length / 2, end - length));
  return [begin, Math.min(begin + length, end)];
}

function zoomed({ axis, view, trace }, across, up = [0, 1]) {
  const end = trace.events + 1;
  const [from, to] = subrange(axis.position(view.from), axis.position(view.to), across,
    FEWEST_MOMENTS * axis.leastRoom, end)
    .map(position => Math.max(0, Math.min(axis.moment(position), end)));
  const [low, high] = subrange(view.low, view.high, up, LEAST_SHARE, 1);
  return { from, to, low, high };
}

const around = (share, factor) => [share - share * factor, share + (1 - share) * factor];

function showTip(rows, event) {
  const tip = $("#tip");
  tip.hidden = rows.length === 0;
  if (!tip.hidden) {
    tip.replaceChildren(...rows);
    tip.style.left = "0";
    const { clientWidth, clientHeight } = document.documentElement;
    const beside = (at, size, room) =>
      `${Math.max(0, at + 16 + size < room ? at + 16 : at - 16 - size)}px`;
    tip.style.left = beside(event.clientX, tip.offsetWidth, clientWidth);
    tip.style.top = beside(event.clientY, tip.offsetHeight, clientHeight);
  }
}

class Gestures {
  // `change` is given the fields of the state that are to change.
  constructor(plot, vertical, change) {
    Object.assign(this, { plot, vertical, change, drag: null, frame: element("div", "") });
    this.frame.hidden = true;
    plot.node.append(this.frame);
  }

  // In pixels, kept within the plot, and as shares of it from the left and from the bottom.
  locate(event) {
    const { node, left, top, width, height } = this.plot;
    const bounds = node.getBoundingClientRect();
    const x = Math.max(left, Math.min(event.clientX - bounds.left, left + width));
    const y = Math.max(top, Math.min(event.clientY - bounds.top, top + height));
    return { x, y, across: (x - left) / width, up: 1 - (y - top) / height };
  }

  outline(kind, box) {
    this.frame.hidden = !box;
    if (box) {
      const [x0, y0, x1, y1] = box;
      this.frame.className = kind;
      Object.assign(this.frame.style,
        { left: `${x0}px`, top: `${y0}px`, width: `${x1 - x0}px`, height: `${y1 - y0}px` });
    }
  }

  clear() {
    this.outline();
    showTip([]);
  }

  zoom(across, up, state = this.plot.state) {
    this.clear();
    this.change({ view: zoomed(state, across, this.vertical ? up : undefined) });
  }

  // A drag along one axis leaves the other as it is. Null if it was no drag.
  selection(point) {
    const { start } = this.drag;
    const wide = Math.abs(point.x - start.x) >= DRAG_PIXELS;
    const tall = this.vertical && Math.abs(point.y - start.y) >= DRAG_PIXELS;
    const span = (used, key) => (used ? [start[key], point[key]].sort((a, b) => a - b) : [0, 1]);
    return wide || tall ? [span(wide, "across"), span(tall, "up")] : null;
  }

  pointerdown(event) {
    if (event.button === 0) {
      this.plot.node.setPointerCapture(event.pointerId);
      const state = { ...this.plot.state };
      this.drag = { start: this.locate(event), pans: event.shiftKey, state };
    }
  }

  pointermove(event) {
    const point = this.locate(event);
    const { left, bottom, width, height } = this.plot;
    if (!this.drag) {
      const { rows, kind, box } = this.plot.inspect(point.x, point.y);
      this.outline(kind, box);
      showTip(rows, event);
    } else if (this.drag.pans) {
      const moved = key => [0, 1].map(edge => edge + this.drag.start[key] - point[key]);
      this.zoom(moved("across"), moved("up"), this.drag.state);
    } else if (this.selection(point)) {
      const [across, up] = this.selection(point);
      showTip([]);
      this.outline("selection", [left + across[0] * width, bottom - up[1] * height,
        left + across[1] * width, bottom - up[0] * height]);
    }
  }

  pointerup(event) {
    if (this.drag && !this.drag.pans) {
      const point = this.locate(event);
      const selection = this.selection(point);
      if (selection) {
        this.zoom(...selection);
      } else {
        this.change({ moment: this.plot.inspect(point.x, point.y).moment });
      }
    }
    this.drag = null;
  }

  pointercancel() {
    this.drag = null;
    this.clear();
  }

  pointerleave() {
    this.clear();
  }

  dblclick() {
    this.clear();
    this.change({ view: wholeView(this.plot.state.trace), moment: this.plot.state.peak.moment });
  }

  // A plain wheel scrolls the page. A pinch arrives with ctrlKey.
  wheel(event) {
    if (event.ctrlKey || event.metaKey) {
      event.preventDefault();
      const { across, up } = this.locate(event);
      const factor = Math.exp(Math.max(-40, Math.min(event.deltaY, 40)) / 100);
      this.zoom(around(across, factor), around(up, factor));
    }
  }

  keydown(event) {
    const [same, closer] = [[0, 1], around(0.5, 0.5)];
    const ranges = {
      "ArrowLeft": [[-0.2, 0.8], same],
      "ArrowRight": [[0.2, 1.2], same],
      "ArrowUp": this.vertical && [same, [0.2, 1.2]],
      "ArrowDown": this.vertical && [same, [-0.2, 0.8]],
      "+": [closer, closer],
      "=": [closer, closer],
      "-": [around(0.5, 2), around(0.5, 2)],
    }[event.key];
    if (event.key === "Escape") {
      this.dblclick();
    } else if (ranges && !event.ctrlKey && !event.metaKey && !event.altKey) {
      event.preventDefault();
      this.zoom(...ranges);
    }
  }
}

function listen(plot, vertical, change) {
  const gestures = new Gestures(plot, vertical, change);
  for (const type of ["pointerdown", "pointermove", "pointerup", "pointercancel", "pointerleave",
    "dblclick", "wheel", "keydown"]) {
    plot.node.addEventListener(type, event => gestures[type](event), { passive: false });
  }
}
