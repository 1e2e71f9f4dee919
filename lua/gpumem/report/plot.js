// What the two charts share: a canvas with axes, and the phases and failures drawn across it.
/* global element, formatSize */
/* exported Plot, tipRow */

const tipRow = (label, value) =>
  element("div", "row", element("span", "", ...[].concat(label)), element("span", "", value));

class Plot {
  constructor(node, state, top) {
    this.node = node;
    this.state = state;
    this.canvas = node.querySelector("canvas");
    this.context = this.canvas.getContext("2d");
    this.left = 72;
    this.top = top;
  }

  // Fits the canvas to its element, which clears it. False if there is no room to draw.
  begin() {
    const { clientWidth, clientHeight } = this.node;
    this.ratio = Math.min(window.devicePixelRatio, 2);
    this.canvas.width = Math.round(clientWidth * this.ratio);
    this.canvas.height = Math.round(clientHeight * this.ratio);
    this.context.scale(this.ratio, this.ratio);
    this.context.font = `11px ${this.state.theme.font}`;
    this.context.textBaseline = "middle";
    this.width = clientWidth - this.left - 8;
    this.height = clientHeight - this.top - 22;
    this.bottom = this.top + this.height;
    const { axis, view } = this.state;
    this.start = axis.position(view.from);
    this.scale = this.width / (axis.position(view.to) - this.start);
    return this.width > 0 && this.height > 0;
  }

  x(moment) {
    return this.left + (this.state.axis.position(moment) - this.start) * this.scale;
  }

  momentAt(x) {
    return this.state.axis.moment(this.start + (x - this.left) / this.scale);
  }

  y(bytes) {
    return this.bottom - (bytes - this.low) / (this.high - this.low) * this.height;
  }

  line(x0, y0, x1, y1, colour, dash = []) {
    const { context } = this;
    context.beginPath();
    context.moveTo(Math.floor(x0) + 0.5, Math.floor(y0) + 0.5);
    context.lineTo(Math.floor(x1) + 0.5, Math.floor(y1) + 0.5);
    context.lineWidth = 1;
    context.strokeStyle = colour;
    context.setLineDash(dash);
    context.stroke();
    context.setLineDash([]);
  }

  label(text, x, y, align, colour) {
    this.context.textAlign = align;
    this.context.fillStyle = colour;
    this.context.fillText(text, x, y);
  }

  // As much of the text as fits, if that is enough to read.
  labelWithin(text, x, y, room, colour) {
    let length = Math.min(text.length, Math.floor(room / 4));
    const cut = () => (length < text.length ? `${text.slice(0, length)}…` : text);
    while (length > 0 && this.context.measureText(cut()).width > room) {
      length--;
    }
    if (length >= Math.min(text.length, 4)) {
      this.label(cut(), x, y, "left", colour);
    }
  }

  clipped(draw) {
    this.context.save();
    this.context.beginPath();
    this.context.rect(this.left, 0, this.width, this.bottom + 1);
    this.context.clip();
    draw();
    this.context.restore();
  }

  // Sets the vertical range too. Where sizes would all read alike, ticks count from the first.
  drawAxes(low, high) {
    const { axis, theme, view } = this.state;
    Object.assign(this, { low, high });
    const step = 2 ** Math.max(0, Math.ceil(Math.log2((high - low) * 34 / this.height)));
    const first = Math.ceil(low / step) * step;
    for (let tick = 0; tick * step <= high - first; tick++) {
      const bytes = first + tick * step;
      const y = this.y(bytes);
      const relative = tick > 0 && step < high / 100;
      this.line(this.left, y, this.left + this.width, y, theme.rule);
      this.label(relative ? `+${formatSize(tick * step)}` : formatSize(bytes), this.left - 8, y,
        "right", theme.faint);
    }
    for (const { moment, text } of axis.ticks(view.from, view.to, this.width / 90)) {
      const x = this.x(moment);
      this.line(x, this.bottom, x, this.bottom + 4, theme.faint);
      if (x < this.left + this.width - 24) {
        this.label(text, x, this.bottom + 14, "center", theme.faint);
      }
    }
    this.label(axis.name, this.left - 28, this.bottom + 14, "right", theme.faint);
  }

  // A failed operation is no event: it falls at the end of its moment.
  failureX(failure) {
    return Math.min(this.x(failure.moment + 1), this.x(this.state.trace.events + 1) - 1);
  }

  drawMarks() {
    const { theme, phases, marks, moment } = this.state;
    for (const phase of phases) {
      const x = this.x(phase.from);
      if (phase.from > 0 && this.x(phase.to) - x > 3) {
        this.line(x, this.top, x, this.bottom, theme.faint, [1, 3]);
      }
    }
    // Where failures crowd, full lines would hide the chart.
    const places = new Set(marks.map(mark => Math.floor(this.failureX(mark)))
      .filter(x => x >= this.left && x <= this.left + this.width));
    for (const x of places) {
      this.line(x, this.top, x, places.size > 20 ? this.top + 8 : this.bottom, theme.bad);
    }
    const x = this.x(moment + 0.5);
    this.line(x, this.top, x, this.bottom, theme.ink, [3, 3]);
    return places;
  }
}
