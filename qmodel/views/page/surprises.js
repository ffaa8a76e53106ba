// A check's surprises, as a list whose items lead to their place in the timeline.

function showSurprises({ summary, surprises, changes, unwatched }, visit) {
  byId("check").hidden = false;
  byId("check-note").textContent = summary;
  byId("surprises").append(...surprises.map(surprise => make("li", {},
    make("button", { className: "link", onclick: () => visit(surprise) },
      surprise.lines[0], surprise.lines.slice(1).map(line => make("small", {}, line))))));
  if (changes.length) byId("changes").append(
    make("h4", {}, "What has changed"), make("ul", {}, changes.map(text => make("li", {}, text))));
  byId("changes").append(...unwatched.map(text => make("p", {}, make("small", {}, text))));
}
