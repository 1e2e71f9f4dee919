// Words and elements. Whatever came from a trace reaches the page as a text node, never as markup.
/* exported $, element, swatch, formatSize, formatCount, formatPercent, counted, shorten, decodeTag,
   formatTime, printable */

const $ = selector => document.querySelector(selector);

function element(name, className, ...children) {
  const made = document.createElement(name);
  made.className = className;
  made.append(...children);
  return made;
}

function swatch(colour) {
  const made = element("span", "swatch");
  made.style.background = colour;
  return made;
}

function formatSize(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (; bytes >= 1024; unit++) {
    bytes /= 1024;
  }
  return `${Number(bytes.toFixed(2))} ${units[unit]}`;
}

// With the decimals that tell times `step` apart. Both are in nanoseconds.
function formatTime(time, step = time / 1000) {
  const [unit, size] = time >= 1e9 || time === 0 ? ["s", 1e9]
    : time >= 1e6 ? ["ms", 1e6] : ["µs", 1e3];
  const decimals = Math.max(0, Math.min(Math.ceil(Math.log10(size / step) - 1e-9), 9));
  return `${Number((time / size).toFixed(decimals))} ${unit}`;
}

const formatCount = number => number.toLocaleString("en-US");
const formatPercent = share => `${(share * 100).toFixed(1)}%`;
const counted = (number, noun) => `${formatCount(number)} ${noun}${number === 1 ? "" : "s"}`;
const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

const escapeByte = code => `\\x${code.toString(16).padStart(2, "0")}`;

// Spells out what is invisible, or would reverse the text around it. Keeps line ends and tabs.
function printable(text) {
  return text.replace(/[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu, character => {
    const code = character.charCodeAt(0);
    return code < 0x80 ? escapeByte(code) : `\\u{${code.toString(16)}}`;
  });
}

// A tag is any bytes. Those that are not UTF-8 are spelled out, so that two tags stay distinct.
function decodeTag(bytes) {
  const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
  let text = "";
  for (let at = 0; at < bytes.length;) {
    const length = bytes[at] < 0xc0 ? 1 : Math.clz32(~bytes[at] << 24);
    try {
      text += decoder.decode(bytes.subarray(at, at + length));
      at += length;
    } catch (notUtf8) {
      text += escapeByte(bytes[at++]);
    }
  }
  return printable(text).replace(/[\n\t]/g, space => escapeByte(space.charCodeAt(0))) || '""';
}
