// The outputs that the reader ticks as acceptable, and the file that --errors takes.

const STORAGE_KEY = `nlg_optverify ${options.run}`;

// By id, where the reader departs from the report. Some browsers give a local file no storage.
function storedTicks() {
  try {
    return new Map(JSON.parse(localStorage.getItem(STORAGE_KEY)));
  } catch {
    return new Map();
  }
}

const ticks = storedTicks();
let ticksAreKept = true;

const isAccepted = (row) => ticks.get(row.id) ?? row.accepted;

function storeTicks() {
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify([...ticks]));
  } catch {
    ticksAreKept = false;
  }
}

function setTick(row, accepted) {
  if (accepted === row.accepted) ticks.delete(row.id);
  else ticks.set(row.id, accepted);
  storeTicks();
}

function remainingErrors(rows) {
  const listed = rows.filter((row) => isAccepted(row) === false).map((row) => row.id);
  return listed.concat(readJson(byId("unlisted-errors")));
}

function showTickStatus(rows) {
  const changed = rows.filter((row) => isAccepted(row) !== row.accepted).length;
  const warning = ticksAreKept ? "" : " This browser forgets them when the page closes.";
  const remaining = grouped(remainingErrors(rows).length);
  byId("tick-status").textContent = `Errors left: ${remaining}. Your changes: ${grouped(changed)}.${warning}`;
  byId("undo").disabled = !changed;
}

function saveErrors(rows) {
  const ids = remainingErrors(rows).sort((a, b) => a - b);
  const lines = ["# The ids, from 0, that remain errors. All other outputs are accepted.", `# ${options.run}`, ...ids];
  const href = URL.createObjectURL(new Blob([`${lines.join("\n")}\n`], { type: "text/plain" }));
  element("a", { href, download: "errors.txt" }).click();
}
