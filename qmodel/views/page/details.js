// The side panel: a machine, one of its states, or the transitions of one arrow.

class Details {
  constructor(choose, visit) {
    Object.assign(this, { choose, visit });
  }

  show(machine, { state, transitions }) {
    this.machine = machine;
    const chosen = state === undefined ? transitions?.map(each => this.transition(each)) : [this.state(state)];
    const back = this.link({}, `‹ All states of ${machine.title}`);
    byId("details").replaceChildren(...(chosen ? [back, ...chosen] : [this.overview()]));
    byId("details").scrollTop = 0;
  }

  overview() {
    const { title, size, facts, states } = this.machine;
    return make("article", {},
      make("h3", {}, title),
      factList([["size", size], ...facts]),
      this.group("States", states.map((_, state) => this.link({ state }, this.name(state)))));
  }

  state(place) {
    const { meaning, facts, picture, label, where } = this.machine.states[place];
    const ways = [...this.machine.transitions.entries()].sort(([, a], [, b]) => b.count - a.count);
    const line = (each, { cause, evidence, chance }, end) => this.link(
      { transitions: [each] }, cause, end, make("small", {}, `${evidence}, ${chance}`));
    const out = ways.filter(([, way]) => way.source === place).map(([each, way]) =>
      line(each, way, way.target === place ? ": no change" : [" → ", ...this.name(way.target)]));
    const into = ways.filter(([, way]) => way.target === place && way.source !== place)
      .map(([each, way]) => line(each, way, [", from ", ...this.name(way.source)]));
    return make("article", {},
      make("h3", {}, this.name(place)),
      make("ul", {}, meaning.map(text => make("li", {}, text))),
      picture && make("img", { src: `data:image/jpeg;base64,${picture}`, alt: label }),
      this.group("Figures", [factList(facts)]),
      this.where(where),
      this.group("Ways out", out),
      this.group("Ways in", into));
  }

  transition(place) {
    const { cause, source, target, evidence, chance, after, where } = this.machine.transitions[place];
    const facts = [
      ["from", this.link({ state: source }, this.name(source))],
      ["to", this.link({ state: target }, this.name(target))],
      ["count", evidence], ["chance", chance], ["after", after]];
    return make("article", {},
      make("h3", {}, cause), factList(facts.filter(([, text]) => text)), this.where(where));
  }

  // Steps through the places in the log, and takes the timeline along.
  where(where) {
    if (!where?.count) return null;
    const spans = spansOf(where);
    const sample = spans.length < where.count ? `, ${spans.length} of them marked` : "";
    const text = make("span", {}, `${grouped(where.count)} in the log${sample}`);
    let at;
    const step = by => {
      at = ((at ?? (by > 0 ? -1 : 0)) + by + spans.length) % spans.length;
      text.textContent = `${at + 1} of ${spans.length}${sample && " marked"}: row ${grouped(spans[at].row)}`;
      this.visit(spans[at]);
    };
    return this.group("Where it happened", [make("div", { className: "where" }, text,
      make("button", { onclick: () => step(-1) }, "Previous"),
      make("button", { onclick: () => step(1) }, "Next"))]);
  }

  name(place) {
    const { id, label, inferred } = this.machine.states[place];
    const swatch = make("span", { className: "swatch" });
    if (!inferred) swatch.style.background = stateColour(place);
    return [swatch, `${id} ${label}${inferred ? " (inferred)" : ""}`];
  }

  link(choice, ...children) {
    return make("button", { className: "link", onclick: () => this.choose(choice) }, ...children);
  }

  group(heading, children) {
    return children.length ? make("div", {}, make("h4", {}, heading), children) : null;
  }
}
