// What an opened sentence shows.

const DARKEST_SCORE = -12;
const LEGEND =
  "Marks show where the output differs from the reference, and any other text from the output. " +
  "Under each token is its score; darker is less likely.";
const packedPanels = document.querySelectorAll("script.panels");
const inflatedPanels = new Map();

function panelsOfChunk(chunk) {
  if (!inflatedPanels.has(chunk)) {
    const bytes = Uint8Array.from(atob(packedPanels[chunk].textContent), (character) => character.charCodeAt(0));
    const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
    inflatedPanels.set(chunk, new Response(stream).json());
  }
  return inflatedPanels.get(chunk);
}

// One hue, from light to dark, which reads the same to every kind of colour vision.
function tokenChip(passage, index) {
  const score = passage.token_scores[index];
  const depth = Math.sqrt(Math.min(Math.max(score / DARKEST_SCORE, 0), 1));
  const marks = [index === passage.worst && "worst", index === passage.lost && "lost"].filter(Boolean);
  const style = `background: hsl(268 55% ${99 - 34 * depth}%)`;
  return element(
    "span",
    { class: marks.length ? "token marked" : "token", style, title: `token ${index + 1}` },
    element("bdi", {}, passage.tokens[index]),
    element("small", {}, score.toFixed(2)),
    marks.length > 0 && element("small", {}, element("b", {}, marks.join(", "))),
  );
}

function passageText(passage, panel) {
  if (!passage.text.trim()) return blank();
  const find = (role) => panel.passages.find((other) => other.role === role);
  const other = find(passage.role === "output" ? "reference" : "output");
  if (passage.role === "source" || !other) return passage.text;
  const isReference = ["reference", "other"].includes(passage.role);
  return markedAgainst(passage.text, other.text, isReference ? "reference" : "output");
}

function passageView(passage, panel) {
  const chips = passage.tokens?.map((_, index) => tokenChip(passage, index));
  return [
    element("dt", {}, passage.label, passage.score && element("b", {}, passage.score)),
    sentenceCell(
      passage.role === "source",
      element("div", { class: `text ${passage.role}` }, passageText(passage, panel)),
      chips && element("div", { class: "tokens" }, chips),
    ),
  ];
}

function panelView(panel) {
  return element(
    "div",
    { class: "panel" },
    panel.title && element("h3", {}, panel.title),
    element("dl", { class: "texts" }, panel.passages.flatMap((passage) => passageView(passage, panel))),
    panel.passages.some((passage) => passage.tokens) && element("p", { class: "quiet" }, LEGEND),
    element("div", { class: "findings" }, element("ul", {}, panel.notes.map(noteView)), runningPlot(panel)),
  );
}

// A quoted token is isolated, so that a right-to-left one does not reorder the figures around it.
function noteView(note) {
  return element("li", {}, note.split(/(?<=“)(.+?)(?=”)/u).map((part, i) => (i % 2 ? element("bdi", {}, part) : part)));
}

async function sentenceViews(row) {
  if (!window.DecompressionStream) return [element("p", { class: "warning" }, "This needs a newer browser.")];
  return (await panelsOfChunk(row.chunk))[row.place].map(panelView);
}
