// Reads the trace that the page carries. src/trace/pack.h gives the format.
/* exported unpack */

class Reader {
  constructor(base64) {
    const text = atob(base64);
    this.bytes = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) {
      this.bytes[i] = text.charCodeAt(i);
    }
    this.at = 0;
    this.tagStarts = [];
  }

  number() {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.bytes[this.at++];
      value += (byte & 127) * scale;
      if (!(byte & 128)) {
        return value;
      }
    }
  }

  text() {
    const length = this.number();
    this.at += length;
    return this.bytes.subarray(this.at - length, this.at);
  }

  // For addresses and ids, which may pass 2^53.
  exact() {
    let value = 0n;
    for (let shift = 0n; ; shift += 7n) {
      const byte = this.bytes[this.at++];
      value |= BigInt(byte & 127) << shift;
      if (!(byte & 128)) {
        return value;
      }
    }
  }
}

// There may be a tag for every block, and few are ever shown, so this only notes where it is.
function readTag(reader) {
  const tag = reader.number();
  if (tag === reader.tagStarts.length) {
    reader.tagStarts.push(reader.at);
    reader.text();
  }
  return tag;
}

function readBlocks(reader) {
  const count = reader.number();
  const [from, to, bytes] = [0, 0, 0].map(() => new Float64Array(count));
  const [stream, tag] = [0, 0].map(() => new Uint32Array(count));
  for (let i = 0, moment = 0; i < count; i++) {
    from[i] = moment += reader.number();
    to[i] = moment + reader.number();
    bytes[i] = reader.number();
    stream[i] = reader.number();
    tag[i] = readTag(reader);
  }
  const tagBytes = number => {
    reader.at = reader.tagStarts[number];
    return reader.text();
  };
  return { count, from, to, bytes, stream, tag, tagCount: reader.tagStarts.length, tagBytes };
}

// A stack indexes `callers` and `names`, and 0 is none.
function readStacks(reader, blocks) {
  const count = reader.number();
  if (count === 0) {
    return null;
  }
  const [callers, names] = [0, 0].map(() => new Uint32Array(count + 1));
  for (let stack = 1; stack <= count; stack++) {
    callers[stack] = reader.number();
    names[stack] = readTag(reader);
  }
  const roleNames = Array.from({ length: reader.number() }, () => reader.text());
  const [of, roles] = [new Uint32Array(blocks.count), new Uint8Array(blocks.count)];
  for (let i = 0; i < blocks.count; i++) {
    of[i] = reader.number();
    roles[i] = reader.number();
  }
  return { callers, names, of, roles, roleNames };
}

function readTimes(reader) {
  const stride = reader.number();
  let time = 0;
  const nanoseconds = new Float64Array(reader.number()).map(() => time += reader.number());
  return nanoseconds.length > 0 ? { stride, nanoseconds } : null;
}

function readSteps(reader) {
  const count = reader.number();
  const steps = { moments: new Float64Array(count), bytes: new Float64Array(count) };
  for (let i = 0, moment = 0; i < count; i++) {
    steps.moments[i] = moment += reader.number();
    steps.bytes[i] = reader.number();
  }
  return count > 0 ? steps : null;
}

function liveSteps(blocks, events) {
  const moments = new Float64Array(events + 1);
  const bytes = new Float64Array(events + 2);
  for (let i = 0; i < blocks.count; i++) {
    bytes[blocks.from[i]] += blocks.bytes[i];
    bytes[blocks.to[i]] -= blocks.bytes[i];
  }
  for (let moment = 1; moment <= events; moment++) {
    moments[moment] = moment;
    bytes[moment] += bytes[moment - 1];
  }
  return { moments, bytes };
}

// A block without an address has the offset -1.
function readLayout(reader, blocks) {
  const layout = { reserved: readSteps(reader), addresses: [], starts: [], extent: 0 };
  for (let left = reader.number(); left > 0; left--) {
    layout.addresses.push(reader.exact());
    layout.starts.push(layout.extent);
    layout.extent += reader.number();
  }
  layout.offsets = new Float64Array(layout.extent > 0 ? blocks.count : 0);
  for (let i = 0; i < layout.offsets.length; i++) {
    layout.offsets[i] = reader.number() - 1;
  }
  return layout;
}

function unpack(base64) {
  const reader = new Reader(base64);
  const events = reader.number();
  const streams = Array.from({ length: reader.number() }, () => reader.exact());
  const blocks = readBlocks(reader);
  const stacks = readStacks(reader, blocks);
  const times = readTimes(reader);
  const live = readSteps(reader) || liveSteps(blocks, events);
  const layouts = [];
  while (reader.at < reader.bytes.length) {
    layouts.push(readLayout(reader, blocks));
  }
  return { events, streams, blocks, stacks, times, live, layouts };
}
