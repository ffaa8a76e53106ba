// Joins the graph, the panel and the timeline. A choice is {state}, {transitions} or {}.

const data = JSON.parse(byId("data").textContent);
const graph = new Graph(choose);
const timeline = data.timeline && new Timeline(data.timeline, choose, spansOf(data.check?.alarms));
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

// With the machine that it is about, and a lane for each variable that it names.
function visitSurprise({ variables, where }) {
  const machine = data.machines.find(each => variables.some(name => each.variables.includes(name)));
  if (machine) show(machine);
  else timeline.show(shown);
  timeline.include(variables.slice(0, 6));
  timeline.visit(spansOf(where)[0]);
  byId("timeline").scrollIntoView();
}

if (data.check) {
  showSurprises(data.check, visitSurprise);
  byId("check").after(byId("machines"), byId("timeline"));
}
byId("summary").textContent = data.summary;
byId("machines").append(...tabs);
byId("machine").hidden = !tabs.length;
byId("regions").append(factList(data.regions));
showRules(data.rules, data.ruleCount);
if (tabs.length) show(data.machines[0]);
else timeline?.show();
