
// The source of the page that is a file. The browser keeps its answers until they are saved.
//
// The person's work is a list of steps, each {ids, answer} or {old, name}. The rows and the classes
// follow from that list, so undoing is dropping its last step.

const given = [...content.questions, ...content.settled].map((row, id) => ({ ...row, id }));
const rows = given.map((row) => ({ ...row }));
let steps = [];
let classes = [];

function replay() {
  rows.forEach((row, id) => Object.assign(row, given[id]));
  classes = content.classes;
  for (const { ids, answer, old, name } of steps) {
    for (const id of ids ?? []) {
      const role = answer.role || (["other", "skip"].includes(given[id].role) ? "" : given[id].role);
      Object.assign(rows[id], { label: answer.label, role });
    }
    for (const row of old ? rows : []) {
      if (row.label === old) row.label = name;
      if (row.guess === old) row.guess = name;
    }
    const isKnown = name !== old && classes.includes(name);
    const renamed = classes.map((own) => (own !== old ? own : isKnown ? "" : name));
    classes = [...new Set([...renamed, name ?? answer.label])].filter(Boolean);
  }
}

function keep() {
  replay();
  element("saved").hidden = true;
  try {
    localStorage.setItem(content.store, JSON.stringify(steps));
  } catch {
    element("forgetful").hidden = false;
  }
}

function recall() {
  try {
    steps = JSON.parse(localStorage.getItem(content.store)) ?? [];
  } catch {
    element("forgetful").hidden = false;
  }
  replay();
}

/** The next page gives out the keys in the order of each class's first row. */
function inOrderOfKeys() {
  const firsts = classes.map((name) => rows.find((row) => row.label === name)).filter(Boolean);
  const isInOrder = firsts.every((row, place) => !place || firsts[place - 1].id < row.id);
  return isInOrder ? rows : [...new Set([...firsts, ...rows])];
}

function table() {
  const known = new Map(content.labelCells);
  const guarded = (text) => known.get(text) ?? (looksLikeFormula(text) ? `'${text}` : text);
  const quoted = (cell) => (/[",\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);
  const hasRoles = rows.some((row) => row.role);
  const line = (path, label, role, others) =>
    [path, label, ...(hasRoles ? [role] : []), ...others].map(quoted).join(",") + "\n";
  const lines = inOrderOfKeys().map((row) => line(row.path, guarded(row.label), row.role, row.others));
  return "\ufeff" + line("path", "label", "role", content.otherTitles) + lines.join("");
}

function save() {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([table()], { type: "text/csv" }));
  link.download = content.savedName;
  link.click();
  view = "label";
  go(source.questions.length);
  element("saved").hidden = false;
}

const source = {
  questions: rows.slice(0, content.questions.length),
  classes: () => classes,
  canUndo: () => steps.length > 0,
  picture: (image) => image.picture,
  answered: () => rows.filter(isAnswered),
  split: () => [],
  answer: (images, answer) => keep(steps.push({ ids: images.map(({ id }) => id), answer })),
  rename: (old, name) => keep(steps.push({ old, name })),
  undo() {
    const { ids } = steps.pop();
    keep();
    return ids ?? [];
  },
  nextOpen(from) {
    const found = source.questions.findIndex((image, place) => place >= from && !isAnswered(image));
    return found < 0 ? source.questions.length : found;
  },
  onward: (from) => from + 1,
  progress() {
    const { questions } = source;
    const count = (test) => questions.filter(test).length;
    const [open, others] = [count((x) => !isAnswered(x)), count((x) => x.role === "other")];
    element("resume").hidden = !open;
    element("tally").textContent =
      `${count((x) => x.label)} labelled${others ? `, ${others} none of these` : ""}, ` +
      `${count((x) => x.role === "skip")} skipped${open ? `, ${open} still open` : ""}`;
    const words = position < questions.length ? `${position + 1} of ${questions.length}` : "End";
    return { words, share: 1 - open / questions.length };
  },
  save,
  end: save,
};

// Another tab may show this page too, and neither must overwrite the other's answers.
window.addEventListener("storage", (event) => {
  if (event.key !== content.store) return;
  recall();
  position = source.nextOpen(0);
  openView(view);
});
element("resume").onclick = () => go(source.nextOpen(0));
element("save").onclick = element("finish").onclick = save;
recall();
start();
if (steps.length) tell("Your earlier answers were kept.");
