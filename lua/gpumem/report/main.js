// Holds the page's state, and draws again what a change touches.
/* global $, AddressMap, Timeline, chooseGrouping, eventAxis, formatCount, groupingsOf, highest,
   listen, makeGroups, paint, printable, showChoices, showFacts, showFlame, showHolders, showLegend,
   timeAxis, unpack, wholeView, zoomed */

function readTheme() {
  const style = getComputedStyle(document.body);
  const theme = { font: style.fontFamily };
  for (const name of ["ink", "faint", "rule", "bad", "accent", "other"]) {
    theme[name] = style.getPropertyValue(`--${name}`).trim();
  }
  return theme;
}

function initialState(facts, trace) {
  const layouts = trace.layouts.map((layout, i) => ({ ...layout, ...facts.layouts[i] }));
  const peak = highest(trace.live, 0, trace.events + 1);
  const curves = layouts.filter(layout => layout.reserved && layout.reserved_name);
  // A phase begins with the first event in it.
  const start = phase => (phase.moment > 0 ? phase.moment + 1 : 0);
  const clock = trace.times && timeAxis(trace);
  return {
    facts,
    trace,
    peak,
    layouts: layouts.filter(layout => layout.extent > 0),
    curves: curves.map((layout, position) => ({
      name: layout.reserved_name,
      steps: layout.reserved,
      until: "last_moment" in layout ? layout.last_moment : trace.events,
      colour: position === 0 ? "ink" : "accent",
    })),
    phases: facts.phases.map((phase, i, all) => ({
      name: printable(phase.name),
      from: start(phase),
      to: i + 1 < all.length ? start(all[i + 1]) : trace.events + 1,
    })),
    marks: [...facts.failures, ...facts.findings, ...facts.refusals]
      .filter(mark => "moment" in mark && !mark.expected)
      .map(mark => ({ moment: mark.moment, title: printable(mark.title) })),
    clock,
    axis: clock || eventAxis,
    view: wholeView(trace),
    moment: peak.moment,
    grouping: chooseGrouping(trace),
    focus: null,
    theme: readTheme(),
  };
}

class Charts {
  constructor(state) {
    this.state = state;
    this.change = this.change.bind(this);
    [state.layout] = state.layouts;
    $("#charts").hidden = false;
    $("#addresses").hidden = !state.layout;
    this.plots = [new Timeline($("#timeline"), state)];
    if (state.layout) {
      this.plots.push(new AddressMap($("#map"), state));
    }
    this.plots.forEach(plot => listen(plot, plot instanceof AddressMap, this.change));
    this.addControls();
    this.change({ grouping: state.grouping });
    this.draw();
  }

  addControls() {
    const { state, change } = this;
    const groupings = groupingsOf(state.trace);
    showLegend(state.curves);
    showChoices("#groupings", groupings, groupings.indexOf(state.grouping),
      chosen => change({ grouping: groupings[chosen], focus: null }));
    showChoices("#axes", state.clock ? ["Time", "Events"] : [], 0,
      chosen => change({ axis: [state.clock, eventAxis][chosen] }));
    showChoices("#layouts", state.layouts.map(layout => layout.name), 0, chosen =>
      change({ layout: state.layouts[chosen], view: { ...state.view, low: 0, high: 1 } }));
    $("#zoom-in").onclick = () => change({ view: zoomed(state, [0.25, 0.75]) });
    $("#zoom-out").onclick = () => change({ view: zoomed(state, [-0.5, 1.5], [-0.5, 1.5]) });
    $("#zoom-reset").onclick = () => change({ view: wholeView(state.trace) });
    $("#to-peak").onclick = () => change({ moment: state.peak.moment, focus: null });
    window.addEventListener("resize", () => change({}));
    matchMedia("(prefers-color-scheme: dark)").onchange = () => change({ theme: readTheme() });
  }

  // However many changes come in one frame, the charts are drawn once.
  change(fields) {
    const state = Object.assign(this.state, fields);
    const repaints = "grouping" in fields || "focus" in fields || "theme" in fields;
    if ("grouping" in fields) {
      state.groups = makeGroups(state.trace, state.grouping, state.peak);
    }
    if (repaints) {
      state.painted = paint(state.groups, state.focus, state.theme);
    }
    if (repaints || "moment" in fields) {
      showHolders(state, this.change);
      if (state.trace.stacks) {
        showFlame(state);
      }
    }
    this.request = this.request || requestAnimationFrame(() => this.draw());
  }

  draw() {
    const { view, trace } = this.state;
    const whole = view.to - view.from > trace.events + 0.999 && view.high - view.low > 0.999;
    cancelAnimationFrame(this.request);
    this.request = 0;
    this.plots.forEach(plot => plot.draw());
    $("#zoom-out").disabled = $("#zoom-reset").disabled = whole;
    $("#window").textContent = `Events ${formatCount(Math.floor(view.from))} to ` +
      `${formatCount(Math.ceil(view.to) - 1)}.`;
  }

  goTo(moment) {
    const { view, trace } = this.state;
    const inView = view.from <= moment && moment < view.to;
    this.change({ moment, view: inView ? view : wholeView(trace) });
    $("#charts").scrollIntoView();
  }
}

function main() {
  const facts = JSON.parse($("#facts").textContent);
  const packed = $("#packed").textContent;
  const charts = packed && new Charts(initialState(facts, unpack(packed)));
  showFacts(facts, charts && (moment => charts.goTo(moment)));
}

main();
