// One machine's graph, with pan and zoom.

class Graph {
  constructor(choose) {
    this.choose = choose;
    this.zoom = Panzoom(byId("graph"), { maxScale: 12, minScale: 0.5, canvas: true });
    byId("frame").addEventListener("wheel", this.zoom.zoomWithWheel);
    byId("zoom-in").onclick = () => this.zoom.zoomIn();
    byId("zoom-out").onclick = () => this.zoom.zoomOut();
    byId("fit").onclick = () => this.zoom.reset();
    byId("frame").addEventListener("pointerdown", event => (this.pressed = event), true);
  }

  show(machine) {
    this.machine = machine;
    byId("graph").innerHTML = machine.svg; // Graphviz wrote it, and escaped its text.
    byId("notes").textContent = machine.notes.map(note => `${note}. `).join("");
    const svg = byId("graph").firstElementChild;
    svg.style.maxHeight = `${2 * svg.viewBox.baseVal.height}px`;
    svg.querySelectorAll("title").forEach(title => title.remove());
    this.zoom.reset({ animate: false });
    machine.nodes.forEach((state, place) => {
      const node = this.clickable(`s${place}`, { state });
      if (!machine.states[state].inferred) node.querySelector("path").style.fill = stateColour(state);
    });
    machine.arrows.forEach((transitions, place) => {
      // A thin line is hard to hit, so a wide and invisible one lies under it.
      const line = this.clickable(`a${place}`, { transitions }).querySelector("path");
      line.before(line.cloneNode());
      line.previousSibling.classList.add("target");
    });
  }

  clickable(id, choice) {
    const element = byId(id);
    element.onclick = ({ x, y }) => {
      const dragged = Math.hypot(x - this.pressed.x, y - this.pressed.y) > 4;
      if (!dragged) this.choose(choice);
    };
    return element;
  }

  mark({ state, transitions = [] }) {
    const set = (id, chosen) => byId(id).classList.toggle("chosen", chosen);
    this.machine.nodes.forEach((drawn, place) => set(`s${place}`, drawn === state));
    this.machine.arrows.forEach((merged, place) =>
      set(`a${place}`, merged.some(each => transitions.includes(each))));
  }
}
