// Building elements. Strings become text nodes, so a sentence is never read as markup.

const byId = (id) => document.getElementById(id);
const readJson = (node) => JSON.parse(node.textContent);
const grouped = (count) => count.toLocaleString("en-US");
const options = readJson(byId("options"));

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

function element(name, attributes = {}, ...children) {
  return filled(document.createElement(name), attributes, children);
}

function shape(name, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);
}

// The browser takes the direction from the text's first letter, and the font from the language.
function sentenceCell(isSource, ...children) {
  return element("dd", { dir: "auto", lang: isSource ? options.source_lang : options.target_lang }, ...children);
}

const blank = () => element("span", { class: "blank" }, "(no text)");
