// The horizontal axis, in events or in time. Its positions run from 0 to the trace's events + 1.
/* global formatCount, formatTime, lastAtMost */
/* exported eventAxis, timeAxis */

// Multiples of a round step, no closer than `least`, that cover [from, to].
function roundValues(from, to, least) {
  const decade = 10 ** Math.floor(Math.log10(least));
  const step = decade * [1, 2, 5, 10].find(factor => factor * decade >= least);
  const first = Math.ceil(from / step);
  const length = Math.max(0, Math.ceil(to / step) - first);
  return { step, values: Array.from({ length }, (_, i) => (first + i) * step) };
}

const eventAxis = {
  name: "event",
  leastRoom: 1,
  position: moment => moment,
  moment: position => position,
  ticks: (from, to, count) => roundValues(from, to, Math.max(1, (to - from) / count)).values
    .map(moment => ({ moment, text: formatCount(moment) })),
};

// Every event gets this much room besides its time, so that zooming can part simultaneous ones.
const LEAST_ROOM = 0.002;

function timeAxis({ events, times: { stride, nanoseconds } }) {
  const between = (values, at) => {
    const below = Math.max(0, Math.min(Math.floor(at), values.length - 2));
    return values[below] + (at - below) * (values[below + 1] - values[below]);
  };
  const momentOf = (values, value) => {
    const below = Math.max(0, Math.min(lastAtMost(values, value), values.length - 2));
    return stride * (below + (value - values[below]) / (values[below + 1] - values[below] || 1));
  };
  const time = moment => between(nanoseconds, moment / stride);
  const scale = (1 - LEAST_ROOM) * (events + 1) / time(events + 1);
  const positions = nanoseconds.map((at, i) => at * scale + i * stride * LEAST_ROOM);
  const position = moment => between(positions, moment / stride);
  return {
    name: "time",
    leastRoom: LEAST_ROOM,
    time,
    position,
    moment: at => momentOf(positions, at),
    ticks(from, to, count) {
      const least = Math.max(1, (position(to) - position(from)) / scale / count);
      const { step, values } = roundValues(time(from), time(to), least);
      return values.map(at => ({ moment: momentOf(nanoseconds, at), text: formatTime(at, step) }));
    },
  };
}
