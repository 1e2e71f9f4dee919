// Live and reserved bytes over time. A column of pixels may span many moments; it shows the one at
// which most was live, so that no spike is lost at any zoom.
/* global OTHER, Plot, element, formatCount, formatSize, formatTime, highest, shorten, swatch,
   tipRow */
/* exported Timeline */

const PHASE_BAND = 20;

class Timeline extends Plot {
  constructor(node, state) {
    super(node, state, state.phases.length > 0 ? PHASE_BAND + 12 : 12);
  }

  sample() {
    const { trace, curves } = this.state;
    const start = column =>
      Math.max(0, Math.min(Math.floor(this.momentAt(this.left + column)), trace.events));
    this.columns = Array.from({ length: this.width }, (_, column) => {
      const from = start(column);
      const to = column + 1 < this.width ? start(column + 1) : this.state.view.to;
      return {
        ...highest(trace.live, from, to),
        reserved: curves.map(curve => highest(curve.steps, from, to).bytes),
      };
    });
  }

  // The bytes of each slot in each column: blocks add their edges, and a running sum does the rest.
  stack() {
    const { trace: { blocks }, view, painted } = this.state;
    const moments = Float64Array.from(this.columns, column => column.moment);
    const firstColumn = moment => {
      let column = Math.max(0, Math.min(Math.floor(this.x(moment) - this.left) - 1, this.width));
      while (column < moments.length && moments[column] < moment) {
        column++;
      }
      return column;
    };
    this.layers = painted.shown.map(() => new Float64Array(this.width + 1));
    for (let i = 0; i < blocks.count && blocks.from[i] < view.to; i++) {
      if (painted.slots[i] !== OTHER && blocks.to[i] > view.from) {
        const layer = this.layers[painted.slots[i]];
        layer[firstColumn(blocks.from[i])] += blocks.bytes[i];
        layer[firstColumn(blocks.to[i])] -= blocks.bytes[i];
      }
    }
    for (const layer of this.layers) {
      for (let column = 1; column < this.width; column++) {
        layer[column] += layer[column - 1];
      }
    }
  }

  outline(values) {
    this.context.beginPath();
    values.forEach((bytes, column) => {
      this.context.lineTo(this.left + column, this.y(bytes));
      this.context.lineTo(this.left + column + 1, this.y(bytes));
    });
  }

  drawLayers() {
    const { context, state: { painted } } = this;
    const fill = (values, colour) => {
      this.outline(values);
      context.lineTo(this.left + this.width, this.bottom);
      context.lineTo(this.left, this.bottom);
      context.fillStyle = colour;
      context.fill();
    };
    fill(this.columns.map(column => column.bytes), painted.colours[OTHER]);
    let tops = this.columns.map((_, at) => this.layers.reduce((sum, layer) => sum + layer[at], 0));
    for (let slot = this.layers.length - 1; slot >= 0; slot--) {
      fill(tops, painted.colours[slot]);
      tops = tops.map((bytes, at) => bytes - this.layers[slot][at]);
    }
  }

  drawCurves() {
    const { context, state: { curves, facts, theme } } = this;
    curves.forEach((curve, position) => {
      this.outline(this.columns.filter(column => column.moment <= curve.until)
        .map(column => column.reserved[position]));
      context.lineWidth = 1.5;
      context.strokeStyle = theme[curve.colour];
      context.stroke();
    });
    if (facts.capacity <= this.high) {
      const y = this.y(facts.capacity);
      this.line(this.left, y, this.left + this.width, y, theme.bad, [6, 4]);
      this.label(`capacity ${formatSize(facts.capacity)}`, this.left + 6, y - 8, "left", theme.bad);
    }
  }

  drawPeak() {
    const { context, state: { facts, peak, theme } } = this;
    const [x, y] = [this.x(peak.moment + 0.5), this.y(peak.bytes)];
    const text = `${facts.incomplete ? "most known" : "peak"} ${formatSize(peak.bytes)}`;
    const onLeft = x > this.left + this.width / 2;
    if (x >= this.left && x <= this.left + this.width) {
      this.label(text, x + (onLeft ? -6 : 6), this.top + 5, onLeft ? "right" : "left", theme.ink);
      context.beginPath();
      context.arc(x, y, 3, 0, 2 * Math.PI);
      context.fill();
    }
  }

  drawPhases() {
    const { context, state: { phases, theme } } = this;
    for (const phase of phases) {
      const x = Math.max(this.x(phase.from), this.left);
      const width = Math.min(this.x(phase.to), this.left + this.width) - x;
      if (width > 0) {
        context.fillStyle = theme.rule;
        context.fillRect(x, 0, Math.max(width - 2, 0.5), PHASE_BAND);
        this.labelWithin(phase.name, x + 6, PHASE_BAND / 2 + 1, width - 12, theme.ink);
      }
    }
  }

  draw() {
    if (!this.begin()) {
      return;
    }
    const { facts, theme } = this.state;
    this.sample();
    this.stack();
    const most = Math.max(1, ...this.columns.map(at => Math.max(at.bytes, ...at.reserved)));
    this.drawAxes(0, 1.08 * (facts.capacity <= most * 1.5 ? Math.max(most, facts.capacity) : most));
    this.clipped(() => {
      this.drawLayers();
      this.drawCurves();
      this.drawPhases();
      for (const x of this.drawMarks()) {
        this.label("▼", x + 0.5, this.top - 3, "center", theme.bad);
      }
      this.drawPeak();
    });
  }

  // What a pointer at x means: a moment, the rows of a tip, and a box to outline.
  inspect(x) {
    const { clock, curves, groups, painted, phases, marks, facts } = this.state;
    const at = Math.max(0, Math.min(Math.floor(x - this.left), this.width - 1));
    const { moment, bytes, reserved } = this.columns[at];
    const phase = phases.find(({ from, to }) => from <= moment && moment < to);
    const rows = [
      element("b", "", `Event ${formatCount(moment)}${phase ? `, in ${phase.name}` : ""}`),
      ...marks.filter(mark => Math.abs(this.failureX(mark) - x) < 5).slice(0, 3)
        .map(mark => element("div", "bad", shorten(mark.title, 200))),
      ...clock ? [tipRow("Time", formatTime(clock.time(moment)))] : [],
      tipRow("Live", formatSize(bytes)),
    ];
    curves.forEach((curve, position) => {
      if (moment <= curve.until) {
        rows.push(tipRow(curve.name, formatSize(reserved[position])));
      }
    });
    const parts = this.layers.map((layer, slot) =>
      [slot, shorten(groups.name(painted.shown[slot]), 60), layer[at]]);
    const rest = parts.reduce((left, part) => left - part[2], bytes);
    parts.push([OTHER, facts.aggregated ? "others, and small blocks" : "others", rest]);
    for (const [slot, name, held] of parts.reverse().filter(part => part[2] > 0)) {
      rows.push(tipRow([swatch(painted.colours[slot]), name], formatSize(held)));
    }
    return { moment, rows, kind: "guide", box: [x, this.top, x, this.bottom] };
  }
}
