"use strict";
// Users' text enters the page only through textContent, and is never the key of an object.

const content = JSON.parse(document.getElementById("content").textContent);
const { questions } = content;
const KEYS = [..."1234567890abcdefghijklmnopqrstuvwxyz"];
const keysSuffice = content.classes.length <= KEYS.length;
const element = (id) => document.getElementById(id);

// The person's work is a list of steps, each {question, label}, where a label is a class's name
// or else one of these.
const SKIP = null;
const OTHER = false;
const ROLES = new Map([[SKIP, "skip"], [OTHER, "other"]]);
// Answers and new classes both follow from that list, so undoing is dropping its last step.
let steps = [];
let position = 0; // one past the last question is the ending
let typing = null; // {adds, highlight} while the text box is open

// Class names. These rules are those of support/cells.py and tables/spelling.py.

const looksLikeFormula = (text) => /^[\t\r]|^\s*[=+\-@]/.test(text);

function gist(name) {
  // Changing case there and back is Python's casefold, except for the dotless i.
  const fold = (c) => (c === "ı" ? c : c.toLowerCase().toUpperCase().toLowerCase());
  const folded = [...name.normalize("NFKC")].map(fold).join("").replace(/[\s\p{Cf}]/gu, "");
  const plain = folded.replace(/\.+$/, "") || folded;
  const number = /^([+-]?)0*([0-9]+?)(?:[.,](?=[0-9])([0-9]*?)0*)?$/.exec(plain);
  if (!number) return plain;
  const size = number[2] + (number[3] ? `.${number[3]}` : "");
  return number[1] === "-" && size !== "0" ? `-${size}` : size;
}

function objection(name) {
  const names = [...classes(), name];
  const meansNone = new RegExp(`^(${content.noLabel})$`, "i").test(name);
  if (meansNone || content.placeholders.includes(name)) return "reads as a missing label";
  if (names.includes("-1") && names.includes("0")) return "would make -1 read as a missing label";
  if (!gist(name) || /[\p{Cc}\p{Cs}]/u.test(name)) return "has characters that can't be shown";
  if (name[0] === "'" && looksLikeFormula(name.slice(1))) return "would lose its apostrophe";
  if (/^'.+'$/.test(looksLikeFormula(name) ? `'${name}` : name)) return "would lose an apostrophe";
  return null;
}

function classes() {
  const used = steps.map((step) => step.label).filter((label) => !ROLES.has(label));
  return [...new Set([...content.classes, ...used])];
}

/** Each class's key: its initial if that is free, or else a later letter, or else any key. */
function keysByClass() {
  const keys = new Map();
  const free = new Set(keysSuffice ? KEYS : []);
  const give = (name, wishes) => {
    const key = keys.has(name) ? undefined : wishes.find((wish) => free.has(wish));
    if (free.delete(key)) keys.set(name, key);
  };
  for (const name of content.classes) give(name, [name.toLowerCase()]);
  for (const name of content.classes) give(name, [name[0].toLowerCase()]);
  for (const name of classes()) give(name, [...name.toLowerCase(), ...KEYS]);
  return keys;
}

// Answering

const answers = () => new Map(steps.map((step) => [step.question, step.label]));

function firstOpen(from) {
  const given = answers();
  const found = questions.findIndex((_, index) => index >= from && !given.has(index));
  return found < 0 ? questions.length : found;
}

function answer(label) {
  if (position === questions.length) return;
  steps.push({ question: position, label });
  keep();
  const said = label === SKIP ? "skipped" : label === OTHER ? "none of these" : isolated(label);
  const status = [`Image ${position + 1}: `, said];
  go(firstOpen(position + 1), ...status);
}

function answerWithNew(text) {
  const name = text.trim().normalize("NFC");
  const twins = classes().filter((other) => gist(other) === gist(name));
  const twin = twins.includes(name) ? name : twins[0];
  if (twin !== undefined) answer(twin);
  else if (objection(name)) tell(isolated(name), ` ${objection(name)}. Choose another name.`);
  else answer(name);
}

function undo() {
  if (!steps.length) return;
  const { question } = steps.pop();
  keep();
  go(question, `Undid image ${question + 1}.`);
}

function go(target, ...status) {
  position = Math.max(0, Math.min(target, questions.length));
  typing = null;
  element("saved").hidden = true;
  tell(...status);
  show();
}

function startTyping(adds, text = "") {
  if (position === questions.length) return;
  typing = { adds, highlight: 0 };
  const box = element("typed");
  box.value = text;
  box.placeholder = box.ariaLabel = adds ? "The new class's name, then Enter" : "Part of a name";
  show();
  box.focus();
}

/** The buttons to offer: every class, or those that fit the typed text, the closest first. */
function choices() {
  const text = typing ? element("typed").value.trim() : "";
  const existing = (name) => ({ name, choose: () => answer(name) });
  if (!text) return classes().map(existing);
  const sought = gist(text);
  const distance = (name) => (gist(name) === sought ? 0 : gist(name).startsWith(sought) ? 1 : 2);
  const fitting = classes().filter((name) => gist(name).includes(sought));
  const order = (a, b) => distance(a) - distance(b) || (b === text) - (a === text);
  const found = fitting.sort(order).map(existing);
  if (found.length && !distance(found[0].name)) return found;
  const fresh = { name: text, isNew: true, choose: () => answerWithNew(text) };
  return typing.adds ? [fresh, ...found] : [...found, fresh];
}

// Keeping and saving

function keep() {
  try {
    localStorage.setItem(content.store, JSON.stringify(steps));
  } catch {
    element("forgetful").hidden = false;
  }
}

function resume() {
  try {
    steps = JSON.parse(localStorage.getItem(content.store)) ?? [];
  } catch {
    element("forgetful").hidden = false;
  }
  go(firstOpen(0), steps.length ? "Your earlier answers were kept." : "");
}

function table() {
  const given = answers();
  const answered = questions.map((row, index) => {
    const label = given.has(index) ? given.get(index) : "";
    return ROLES.has(label) ? { ...row, role: ROLES.get(label) } : { ...row, label };
  });
  const rows = [...answered, ...content.settled];
  const known = new Map(content.labelCells);
  const guarded = (text) => known.get(text) ?? (looksLikeFormula(text) ? `'${text}` : text);
  const quoted = (cell) => (/[",\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);
  const hasRoles = rows.some((row) => row.role);
  const line = (path, label, role, others) =>
    [path, label, ...(hasRoles ? [role] : []), ...others].map(quoted).join(",") + "\n";
  const lines = rows.map((row) => line(row.path, guarded(row.label), row.role, row.others));
  return "\ufeff" + line("path", "label", "role", content.otherTitles) + lines.join("");
}

function save() {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([table()], { type: "text/csv" }));
  link.download = content.savedName;
  link.click();
  go(questions.length);
  element("saved").hidden = false;
}

// Showing

function tagged(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

/** Right-to-left text can't then reorder the words around it. */
const isolated = (text) => tagged("bdi", text);

function tell(...parts) {
  element("status").replaceChildren(...parts);
}

function show() {
  const question = questions[position];
  const given = answers();
  element("position").textContent = question ? `${position + 1} of ${questions.length}` : "End";
  Object.assign(element("progress"), { max: questions.length, value: given.size });
  const asking = ["question", "answers", "add", "find", "other", "skip"];
  for (const id of asking) element(id).hidden = !question;
  element("ending").hidden = Boolean(question);
  element("typed").hidden = !typing;
  if (!typing) element("typed").blur();
  element("previous").disabled = position === 0;
  element("next").disabled = !question;
  element("undo").disabled = !steps.length;
  if (question) showQuestion(question, given.get(position));
  else showTally(given);
}

function showQuestion(question, label) {
  element("picture").src = question.picture;
  element("name").textContent = question.path;
  element("guess").textContent = question.guess;
  element("accept").hidden = !question.guess || Boolean(typing);
  element("audit").hidden = question.role !== "audit" || Boolean(typing);
  element("empty").hidden = classes().length > 0 || Boolean(typing);
  element("skip").ariaPressed = label === SKIP;
  element("other").ariaPressed = label === OTHER;
  const keys = typing ? new Map() : keysByClass();
  const buttons = choices().map(({ name, isNew, choose }, index) => {
    const button = document.createElement("button");
    if (keys.has(name)) button.append(tagged("kbd", keys.get(name)));
    if (isNew) button.append(tagged("b", "New:"));
    button.append(isolated(name));
    button.ariaPressed = typing ? hasText() && index === typing.highlight : name === label;
    button.onclick = choose;
    return button;
  });
  element("classes").replaceChildren(...buttons);
  if (typing) buttons[typing.highlight]?.scrollIntoView({ block: "nearest" });
}

function showTally(given) {
  const count = (answer) => [...given.values()].filter((label) => label === answer).length;
  const open = questions.length - given.size;
  const others = count(OTHER) ? `, ${count(OTHER)} none of these` : "";
  const labelled = given.size - count(SKIP) - count(OTHER);
  const tally = `${labelled} labelled${others}, ${count(SKIP)} skipped`;
  element("resume").hidden = !open;
  element("tally").textContent = open ? `${tally}, ${open} still open` : `Done: ${tally}`;
}

// The keyboard and the buttons

const hasText = () => Boolean(element("typed").value.trim());

function accept() {
  if (position === questions.length) save();
  else if (questions[position].guess) answer(questions[position].guess);
}

function moveHighlight(change) {
  typing.highlight = Math.max(0, Math.min(typing.highlight + change, choices().length - 1));
  show();
}

const COMMANDS = new Map([
  ["Enter", accept],
  ["+", () => startTyping(true)],
  ["=", () => startTyping(true)], // the same key, without Shift
  ["/", () => startTyping(false)],
  [".", () => answer(OTHER)],
  ["-", () => answer(SKIP)],
  ["Backspace", undo],
  ["ArrowLeft", () => go(position - 1)],
  ["ArrowRight", () => go(position + 1)],
]);
const TYPING_COMMANDS = new Map([
  ["Enter", () => hasText() && choices()[typing.highlight].choose()],
  ["Escape", () => go(position)],
  ["ArrowUp", () => moveHighlight(-1)],
  ["ArrowDown", () => moveHighlight(1)],
]);

function commandFor(event) {
  if (event.ctrlKey || event.metaKey) {
    return event.key === "s" ? save : event.key === "z" && !typing ? undo : undefined;
  }
  if (event.altKey || event.isComposing) return undefined;
  // A control that was reached with Tab keeps its own Enter and Space.
  const isOnControl = event.target.matches("button");
  if (isOnControl && ["Enter", " "].includes(event.key)) return undefined;
  if (typing) return TYPING_COMMANDS.get(event.key);
  if (COMMANDS.has(event.key)) return COMMANDS.get(event.key);
  if (!/^[\p{L}\p{N}]$/u.test(event.key)) return undefined;
  if (!keysSuffice || !classes().length) return () => startTyping(keysSuffice, event.key);
  // On a keyboard of another script, a key counts as the Latin letter in its place.
  const pressed = event.key.toLowerCase();
  const key = KEYS.includes(pressed) ? pressed : /^Key(.)$/.exec(event.code)?.[1].toLowerCase();
  const match = [...keysByClass()].find(([, own]) => own === key);
  return match && (() => answer(match[0]));
}

document.addEventListener("keydown", (event) => {
  const command = commandFor(event);
  if (!command) return;
  event.preventDefault();
  // A key that is held down must not answer for images that nobody has seen.
  if (!event.repeat || event.key.startsWith("Arrow")) command();
});
// A control that kept the focus after a click would take the next Enter for itself.
document.addEventListener("click", (event) => {
  if (event.detail) event.target.closest("button")?.blur();
});
// Another tab may show this page too, and neither must overwrite the other's answers.
window.addEventListener("storage", (event) => event.key === content.store && resume());

element("typed").oninput = () => {
  typing.highlight = 0;
  show();
};
element("previous").onclick = COMMANDS.get("ArrowLeft");
element("next").onclick = COMMANDS.get("ArrowRight");
element("add").onclick = () => (typing ? go(position) : startTyping(true));
element("find").onclick = () => (typing ? go(position) : startTyping(false));
element("other").onclick = COMMANDS.get(".");
element("skip").onclick = COMMANDS.get("-");
element("undo").onclick = undo;
element("resume").onclick = () => go(firstOpen(0));
element("accept").onclick = accept;
element("save").onclick = element("finish").onclick = save;

resume();
if (!keysSuffice && !steps.length) tell("Type part of a class's name, then Enter.");
