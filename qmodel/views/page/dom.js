// Small tools. Users' text enters the page only as text nodes.

const byId = id => document.getElementById(id);

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}

const factList = facts =>
  make("dl", {}, facts.flatMap(([name, text]) => [make("dt", {}, name), make("dd", {}, text)]));

// A typed array from base 64.
function unpack(Type, text) {
  const characters = atob(text), bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return new Type(bytes.buffer);
}

// The golden angle keeps neighbouring states apart in hue.
const stateColour = place => `hsl(${(205 + place * 137.5) % 360} 62% ${[84, 77, 89][place % 3]}%)`;

const grouped = number => number.toLocaleString("en-US", { maximumFractionDigits: 6 });
