// Joins the graph, the panel and the timeline. A choice is {state}, {transitions} or {}.

const data = JSON.parse(byId("data").textContent);
const graph = new Graph(choose);
const timeline = data.timeline && new Timeline(data.timeline, choose);
const details = new Details(choose, span => timeline.visit(span));
const tabs = data.machines.map(machine => make("button", { onclick: () => show(machine) }, machine.title));
let shown;

function choose(choice) {
  graph.mark(choice);
  details.show(shown, choice);
  timeline?.mark(choice);
}

function show(machine) {
  shown = machine;
  tabs.forEach((tab, place) => tab.setAttribute("aria-pressed", data.machines[place] === machine));
  graph.show(machine);
  timeline?.show(machine);
  choose({});
}

byId("summary").textContent = data.summary;
byId("machines").append(...tabs);
byId("machine").hidden = !tabs.length;
byId("regions").append(factList(data.regions));
showRules(data.rules, data.ruleCount);
if (tabs.length) show(data.machines[0]);
else timeline?.show();
