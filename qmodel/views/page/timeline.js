// The lanes: time, a machine's states, its actions and its variables, which zoom together.

const MISSING = 0xffff, LEFT = 130, RIGHT = 170, ACTION_HEIGHT = 15;
const INK = "#1f2933", GREY = "#52606d", ACCENT = "#c2410c", ALARM = "#dc2626";
const font = scale => `${11 * scale}px system-ui, sans-serif`;

function spansOf(where) {
  const numbers = unpack(Float64Array, where?.spans ?? "");
  return Array.from({ length: numbers.length / 3 }, (_, i) =>
    ({ row: numbers[3 * i], start: numbers[3 * i + 1], end: numbers[3 * i + 2] }));
}

class Timeline {
  constructor(data, choose, alarms) {
    Object.assign(this, { data, choose, alarms, plots: [], spans: [] });
    this.time = unpack(Float64Array, data.time);
    this.whole = this.range = { min: this.time[0], max: this.time.at(-1) + data.step };
    byId("timeline").hidden = false;
    byId("whole").onclick = () => this.zoom(this.whole);
    if (data.bucket > 1) byId("thinned").textContent =
      `The log is thinned: each ${grouped(data.bucket)} rows show their least and greatest values.`;
    byId("add").append(new Option("Add a variable…"), ...data.variables.map(v => new Option(v.title)));
    byId("add").onchange = ({ target }) => {
      this.variableLane(data.variables[target.selectedIndex - 1]);
      target.selectedIndex = 0;
    };
    addEventListener("resize", () => this.plots.forEach(plot =>
      plot.setSize({ width: byId("lanes").clientWidth, height: plot.height })));
  }

  // With no machine, the first variables of the log.
  show(machine) {
    this.plots.splice(0).forEach(plot => plot.destroy());
    byId("lanes").replaceChildren();
    Object.assign(this, { machine, spans: [], state: undefined, names: [] });
    this.lane(this.data.title, { height: 26, ruler: true, read: i => grouped(this.time[i]) });
    if (this.alarms.length) this.lane("alarm", {
      height: 22,
      read: i => (this.alarms.some(({ start, end }) => start <= this.time[i] && this.time[i] < end) ? "on" : ""),
      paint: plot => this.shade(plot, this.alarms, ALARM, 1),
    });
    if (machine?.track) this.stateLane(unpack(Uint16Array, machine.track));
    if (machine?.actions) this.actionLane(machine.actions);
    const own = this.data.variables.filter(({ name }) => machine?.variables.includes(name) ?? true);
    own.slice(0, 12).forEach(variable => this.variableLane(variable));
  }

  include(names) {
    const lacking = this.data.variables.filter(({ name }) => names.includes(name) && !this.names.includes(name));
    lacking.forEach(variable => this.variableLane(variable));
  }

  mark({ state, transitions = [] }) {
    const { states, transitions: all } = this.machine;
    const chosen = state === undefined ? transitions.map(each => all[each]) : [states[state]];
    Object.assign(this, { state, spans: chosen.flatMap(item => spansOf(item.where)) });
    this.plots.forEach(plot => plot.redraw(false));
  }

  visit({ start, end }) {
    const room = Math.max(end - start, 30 * this.data.step * this.data.bucket);
    this.zoom({ min: Math.max(start - room, this.whole.min), max: Math.min(end + room, this.whole.max) });
  }

  zoom(range) {
    this.range = range;
    this.plots.forEach(plot => plot.setScale("x", range));
  }

  stateLane(track) {
    const states = this.machine.states;
    const plot = this.lane("state", {
      height: 30,
      read: i => (track[i] === MISSING ? "not listed" : `${states[track[i]].id} ${states[track[i]].label}`),
      paint: (plot, x, first, last) => {
        const { ctx, bbox } = plot;
        for (let start = first, stop; start <= last; start = stop) {
          const state = track[start], left = x(this.time[start]);
          for (stop = start + 1; stop <= last && track[stop] === state;) stop++;
          const width = x(this.time[stop] ?? this.whole.max) - left;
          if (state === MISSING || !width) continue;
          ctx.globalAlpha = this.state === undefined || this.state === state ? 1 : 0.3;
          ctx.fillStyle = stateColour(state);
          ctx.fillRect(left, bbox.top, width, bbox.height);
          if (width < 20) continue;
          const { id, label } = states[state];
          const text = [`${id} ${label}`, id].find(text => ctx.measureText(text).width < width - 6);
          ctx.fillStyle = INK;
          ctx.fillText(text ?? "", left + 3, bbox.top + bbox.height / 2);
        }
      },
    });
    plot.over.addEventListener("click", () => {
      const state = track[plot.cursor.idx];
      if (state < MISSING) this.choose({ state });
    });
  }

  actionLane({ names, bits, of }) {
    const done = unpack(Uint16Array, bits);
    this.lane(of > names.length ? `actions (the ${names.length} commonest of ${of})` : "actions", {
      height: 10 + ACTION_HEIGHT * names.length,
      range: [-names.length + 0.5, 0.5],
      ticks: names.map((name, bit) => [-bit, name.length > 20 ? `${name.slice(0, 9)}…${name.slice(-9)}` : name]),
      read: i => names.filter((_, bit) => (done[i] >> bit) & 1).join(" & "),
      paint: ({ ctx, bbox }, x, first, last) => {
        const height = bbox.height / names.length;
        names.forEach((_, bit) => {
          for (let i = first, drawn; i <= last; i++) {
            if (!((done[i] >> bit) & 1) || drawn === x(this.time[i])) continue;
            drawn = x(this.time[i]);
            ctx.fillRect(drawn, bbox.top + (bit + 0.15) * height, 1.5 * uPlot.pxRatio, 0.7 * height);
          }
        });
      },
    });
  }

  variableLane({ name, title, codes, origin, exponent, range, bands, ticks, categories }) {
    this.names.push(name);
    const scaled = exponent < 0 ? whole => whole / 10 ** -exponent : whole => whole * 10 ** exponent;
    const values = Array.from(unpack(Uint16Array, codes), code => (code === MISSING ? null : scaled(origin + code)));
    const read = i => {
      if (values[i] === null) return "missing";
      const region = bands.findLast(({ low, high }) => low <= values[i] && values[i] <= high)?.name;
      return categories[values[i]] ?? (region && region !== `${values[i]}` ? `${values[i]} (${region})` : values[i]);
    };
    this.lane(title, {
      height: ticks.length ? 12 + 15 * ticks.length : 96,
      range, values, bands, read, ticks: ticks.length ? ticks : null,
    });
  }

  lane(title, { height, read, paint, ruler, values, range = [0, 1], bands = [], ticks = [] }) {
    const readout = make("output", {});
    const box = byId("lanes").appendChild(make("div", { className: "lane" }, make("h3", {}, title, readout)));
    const axis = { font: font(1), stroke: GREY, grid: { show: false }, ticks: { size: 4 }, gap: 3 };
    const named = ticks && { splits: ticks.map(([at]) => at), values: ticks.map(([, text]) => text) };
    const stepped = uPlot.paths.stepped({ align: 1 }), linear = uPlot.paths.linear();
    const plot = new uPlot({
      width: byId("lanes").clientWidth, height, padding: [ruler ? 0 : 4, RIGHT, ruler ? 0 : 4, 0],
      legend: { show: false },
      cursor: {
        y: false, points: { show: false }, sync: { key: "lanes" }, drag: { dist: 4, setScale: false },
        bind: { dblclick: () => () => this.zoom(this.whole) },
      },
      scales: { x: { time: false, ...this.range }, y: { range: () => range } },
      axes: [{ ...axis, show: !!ruler, size: 22, space: 90 }, { ...axis, size: LEFT, space: 22, ...named }],
      // Only the linear path draws one stroke a pixel, which many points need.
      series: [{}, { stroke: INK, points: { show: false },
        paths: (plot, series, first, last) => (last - first < 3000 ? stepped : linear)(plot, series, first, last) }],
      hooks: {
        drawClear: [plot => this.underlay(plot, bands, paint)],
        draw: [plot => ruler || this.overlay(plot)],
        setCursor: [({ cursor }) => (readout.value = cursor.idx === null ? "" : read(cursor.idx))],
        setSelect: [plot => {
          const { left, width } = plot.select;
          plot.setSelect({ width: 0 }, false);
          if (width) this.zoom({ min: plot.posToVal(left, "x"), max: plot.posToVal(left + width, "x") });
        }],
      },
    }, [this.time, values ?? new Array(this.time.length).fill(null)], box);
    this.plots.push(plot);
    return plot;
  }

  // The regions, with their names where there is room, and whatever else the lane paints.
  underlay(plot, bands, paint) {
    const { ctx, bbox } = plot, pixel = uPlot.pxRatio, y = value => plot.valToPos(value, "y", true);
    ctx.save();
    for (const { low, high, colour, landmark } of bands) {
      const edge = landmark ? 1.5 * pixel : 0;
      ctx.fillStyle = colour;
      ctx.fillRect(bbox.left, y(high) - edge, bbox.width, y(low) - y(high) + 2 * edge);
    }
    Object.assign(ctx, { font: font(pixel), fillStyle: GREY, textAlign: "left", textBaseline: "middle" });
    const named = [];
    for (const { low, high, name } of bands.toReversed()) {
      const middle = y((low + high) / 2);
      if (named.some(other => Math.abs(other - middle) < 11 * pixel)) continue;
      named.push(middle);
      ctx.fillText(name, bbox.left + bbox.width + 6 * pixel, middle);
    }
    const { min, max } = plot.scales.x;
    paint?.(plot, pixelOf(plot), Math.max(plot.valToIdx(min) - 1, 0), plot.valToIdx(max));
    ctx.restore();
  }

  // Where an alarm was on, and where the chosen state or transition happened.
  overlay(plot) {
    this.shade(plot, this.alarms, ALARM, 0.14);
    this.shade(plot, this.spans, ACCENT, 0.14);
  }

  shade(plot, spans, colour, alpha) {
    const { ctx, bbox } = plot, x = pixelOf(plot), { min, max } = plot.scales.x;
    ctx.save();
    ctx.fillStyle = colour;
    for (const { start, end } of spans.filter(({ start, end }) => end >= min && start <= max)) {
      const width = Math.max(x(end) - x(start), 2 * uPlot.pxRatio);
      ctx.globalAlpha = end > start ? alpha : Math.max(alpha, 0.45);
      ctx.fillRect(x(start), bbox.top, width, bbox.height);
      ctx.globalAlpha = 1;
      ctx.fillRect(x(start), bbox.top - 3 * uPlot.pxRatio, width, 3 * uPlot.pxRatio);
    }
    ctx.restore();
  }
}

// From a time to a whole pixel inside the plot.
const pixelOf = plot => time =>
  Math.round(Math.min(Math.max(plot.valToPos(time, "x", true), plot.bbox.left), plot.bbox.left + plot.bbox.width));
