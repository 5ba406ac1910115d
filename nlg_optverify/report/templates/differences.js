// Marking the words in which two texts differ.

// Whole words keep Arabic letters joined, and the segmenter finds the words of Chinese and Thai.
const segmenter = Intl.Segmenter && new Intl.Segmenter(undefined, { granularity: "word" });
const MAX_DIFFERENCE_CELLS = 16e6;

function wordsOf(text) {
  if (!segmenter) return text.match(/\s+|\S+/gu) ?? [];
  return Array.from(segmenter.segment(text), (part) => part.segment);
}

// The positions in `ours` that a longest common subsequence with `theirs` holds.
function sharedPositions(ours, theirs) {
  const lengths = Array.from({ length: ours.length + 1 }, () => new Uint16Array(theirs.length + 1));
  for (let i = ours.length - 1; i >= 0; i--) {
    for (let j = theirs.length - 1; j >= 0; j--) {
      lengths[i][j] =
        ours[i] === theirs[j] ? lengths[i + 1][j + 1] + 1 : Math.max(lengths[i + 1][j], lengths[i][j + 1]);
    }
  }
  const shared = new Set();
  for (let i = 0, j = 0; i < ours.length && j < theirs.length; ) {
    if (ours[i] === theirs[j]) {
      shared.add(i++);
      j++;
    } else if (lengths[i + 1][j] === lengths[i][j + 1] ? ours[i] < theirs[j] : lengths[i + 1][j] > lengths[i][j + 1]) {
      i++; // ties go by the words, so that both texts are marked by one alignment
    } else {
      j++;
    }
  }
  return shared;
}

// `text` as nodes, with the words that `other` lacks marked.
function markedAgainst(text, other, className) {
  const isWord = (part) => part.trim() !== "";
  const parts = wordsOf(text);
  const [ours, theirs] = [parts, wordsOf(other)].map((all) => all.filter(isWord).map((word) => word.normalize()));
  if (ours.length * theirs.length > MAX_DIFFERENCE_CELLS) return [text];
  const shared = sharedPositions(ours, theirs);
  let position = 0;
  return parts.map((part) =>
    isWord(part) && !shared.has(position++) ? element("mark", { class: className }, part) : part,
  );
}
