// Blocks by address and time. A pixel gets the mean colour of the blocks in it, as strong as they
// cover it. A block costs the same whatever its size, so a million need no drawing call each.
/* global Plot, addressAt, counted, element, formatCount, formatSize, shorten, streamName, swatch,
   decodeTag, tipRow */
/* exported AddressMap */

const MOST_LABELS = 300;

// Sums rectangles with fractional edges. A cell holds red, green, blue and coverage, as the
// difference from its neighbours to the left and above.
class Raster {
  constructor(width, height) {
    Object.assign(this, { width, height, stride: 4 * (width + 2) });
    this.cells = new Float32Array(this.stride * (height + 2));
  }

  addCell(at, weight, red, green, blue) {
    this.cells[at] += weight * red;
    this.cells[at + 1] += weight * green;
    this.cells[at + 2] += weight * blue;
    this.cells[at + 3] += weight;
  }

  addCorner(x, y, sign, red, green, blue) {
    const across = x - (x | 0);
    const down = y - (y | 0);
    const at = (y | 0) * this.stride + 4 * (x | 0);
    this.addCell(at, sign * (1 - across) * (1 - down), red, green, blue);
    this.addCell(at + 4, sign * across * (1 - down), red, green, blue);
    this.addCell(at + this.stride, sign * (1 - across) * down, red, green, blue);
    this.addCell(at + this.stride + 4, sign * across * down, red, green, blue);
  }

  add(x0, y0, x1, y1, red, green, blue) {
    this.addCorner(x0, y0, 1, red, green, blue);
    this.addCorner(x1, y0, -1, red, green, blue);
    this.addCorner(x0, y1, -1, red, green, blue);
    this.addCorner(x1, y1, 1, red, green, blue);
  }

  toImage() {
    const image = new ImageData(this.width, this.height);
    const { cells } = this;
    const pixels = image.data;
    const sums = new Float64Array(4 * this.width);
    for (let y = 0, to = 0; y < this.height; y++) {
      let [red, green, blue, cover] = [0, 0, 0, 0];
      for (let x = 0, at = y * this.stride; x < sums.length; x += 4, at += 4, to += 4) {
        sums[x] += red += cells[at];
        sums[x + 1] += green += cells[at + 1];
        sums[x + 2] += blue += cells[at + 2];
        const covered = sums[x + 3] += cover += cells[at + 3];
        // Less than this is rounding error. The root keeps a lone small block visible.
        if (covered > 0.004) {
          pixels[to] = sums[x] / covered;
          pixels[to + 1] = sums[x + 1] / covered;
          pixels[to + 2] = sums[x + 2] / covered;
          pixels[to + 3] = 255 * Math.sqrt(covered);
        }
      }
    }
    return image;
  }
}

class AddressMap extends Plot {
  constructor(node, state) {
    super(node, state, 8);
  }

  // The block's rectangle within the plot: left, top, right, bottom.
  box(block) {
    const { trace: { blocks }, layout } = this.state;
    return [
      Math.max(this.x(blocks.from[block]), this.left),
      Math.max(this.y(layout.offsets[block] + blocks.bytes[block]), this.top),
      Math.min(this.x(blocks.to[block]), this.left + this.width),
      Math.min(this.y(layout.offsets[block]), this.bottom),
    ];
  }

  // Gives the blocks that have room for a label.
  rasterize(raster) {
    const { trace: { blocks }, layout: { offsets }, view, painted } = this.state;
    const { from, to, bytes } = blocks;
    const { width, height } = raster;
    const { low, high, ratio } = this;
    const across = moment => (this.x(moment) - this.left) * width / this.width;
    const down = height / (high - low);
    const channels = painted.colours.map(colour =>
      [1, 3, 5].map(at => parseInt(colour.substr(at, 2), 16)));
    const roomy = [];
    for (let i = 0; i < blocks.count && from[i] < view.to; i++) {
      if (to[i] <= view.from || offsets[i] < 0 || offsets[i] >= high ||
          offsets[i] + bytes[i] <= low) {
        continue;
      }
      const x0 = Math.max(across(from[i]), 0);
      const y0 = Math.max((high - offsets[i] - bytes[i]) * down, 0);
      const wide = Math.min(across(to[i]), width) - x0;
      const tall = Math.min((high - offsets[i]) * down, height) - y0;
      // A seam and a shade tell neighbours of one colour apart; a least size keeps specks.
      const x1 = x0 + (wide > 4 ? wide - 0.8 : Math.max(wide, 0.25));
      const y1 = y0 + (tall > 4 ? tall - 0.8 : Math.max(tall, 0.25));
      const shade = 0.92 + 0.14 * (i * 0.618034 % 1);
      const colour = channels[painted.slots[i]];
      raster.add(x0, y0, x1, y1, colour[0] * shade, colour[1] * shade, colour[2] * shade);
      if (wide > 50 * ratio && tall > 13 * ratio) {
        roomy.push(i);
      }
    }
    return roomy.slice(0, MOST_LABELS);
  }

  draw() {
    if (!this.begin()) {
      return;
    }
    const { layout, view, trace: { blocks } } = this.state;
    this.drawAxes(view.low * layout.extent, view.high * layout.extent);
    const raster = new Raster(Math.ceil(this.width * this.ratio),
      Math.ceil(this.height * this.ratio));
    const roomy = this.rasterize(raster);
    const picture = document.createElement("canvas");
    Object.assign(picture, { width: raster.width, height: raster.height });
    picture.getContext("2d").putImageData(raster.toImage(), 0, 0);
    this.context.drawImage(picture, this.left, this.top, this.width, this.height);
    for (const block of roomy) {
      const [x0, y0, x1, y1] = this.box(block);
      const text = `${decodeTag(blocks.tagBytes(blocks.tag[block]).subarray(0, 1000))} · ` +
        formatSize(blocks.bytes[block]);
      this.labelWithin(text, x0 + 5, (y0 + y1) / 2, x1 - x0 - 10, "#0b1020");
    }
    this.clipped(() => this.drawMarks());
  }

  // The block under the point, or else the nearest within three pixels, or -1.
  blockAt(x, y) {
    const { trace: { blocks }, layout: { offsets } } = this.state;
    const down = this.height / (this.high - this.low);
    const offset = this.low + (this.bottom - y) / down;
    let [nearest, least] = [-1, 3];
    for (let i = 0; i < blocks.count && this.x(blocks.from[i]) - x < least; i++) {
      const distance = Math.max(this.x(blocks.from[i]) - x, x - this.x(blocks.to[i]),
        (offsets[i] - offset) * down, (offset - offsets[i] - blocks.bytes[i]) * down);
      if (distance < least && offsets[i] >= 0) {
        [nearest, least] = [i, distance];
      }
    }
    return nearest;
  }

  inspect(x, y) {
    const { trace: { blocks, events, streams }, layout, painted } = this.state;
    const moment = Math.max(0, Math.min(Math.floor(this.momentAt(x)), events));
    const block = this.blockAt(x, y);
    if (block < 0) {
      return { moment, rows: [] };
    }
    const [from, to, bytes] = [blocks.from[block], blocks.to[block], blocks.bytes[block]];
    const tag = shorten(decodeTag(blocks.tagBytes(blocks.tag[block]).subarray(0, 4000)), 400);
    const rows = [
      element("b", "", swatch(painted.colours[painted.slots[block]]), tag),
      tipRow("Size", formatSize(bytes) + (bytes < 1024 ? "" : ` (${counted(bytes, "byte")})`)),
      tipRow("Address", addressAt(layout, layout.offsets[block])),
      tipRow("Stream", streamName(streams[blocks.stream[block]])),
      tipRow("Allocated", `event ${formatCount(from)}`),
      tipRow("Freed", to > events ? "never" : `event ${formatCount(to)}`),
    ];
    return { moment, rows, kind: "outline", box: this.box(block) };
  }
}
