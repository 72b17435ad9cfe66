
// What both pages share: the panel of classes, the keys, and the view of one image.
//
// An image is {id, path, label, role, guess}, and an answer is {label, role}. The last script makes
// `source`, which keeps them:
//   classes(), questions, progress(), canUndo(), picture(image, isSmall), answered()
//   nextOpen(from), which gives the place of the next question to ask
//   answer(images, answer), rename(old, new) and undo(), which fail unless the change is kept

const element = (id) => document.getElementById(id);
const OTHER = { label: "", role: "other" };
const SKIP = { label: "", role: "skip" };
const DOUBLE_TAP_MS = 300;

/** Each has show(), and may have enter(), targets(), answered(), choose(name) and accept(). */
const views = new Map();
let view = "label";
let position = 0; // one past the last question is the ending
let typing = null; // {mode, highlight, take} while the text box is open
let isBusy = false;

const isAnswered = (image) => Boolean(image.label) || ["other", "skip"].includes(image.role);
const wordsFor = ({ label, role }) =>
  label || (role === "other" ? "None of these" : role === "skip" ? "Skipped" : "");
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function tagged(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/** Right-to-left text can't then reorder the words around it. */
const isolated = (text) => tagged("bdi", text);
const button = (action, ...children) =>
  Object.assign(tagged("button", ...children), { onclick: action });

function tell(...parts) {
  element("status").className = "";
  element("status").replaceChildren(...parts);
}

/** Keys do nothing meanwhile, so that none answers for an image that nobody has seen. */
async function attempt(work) {
  if (isBusy) return;
  isBusy = true;
  try {
    await work();
  } catch (error) {
    tell(`That did not work. ${error.message}`);
    element("status").className = "note";
  } finally {
    isBusy = false;
    typing = null;
    show();
  }
}

/** Unlike an answer, this does no harm if it comes late, so it waits its turn. */
async function openView(name) {
  while (isBusy) await new Promise((resume) => setTimeout(resume, 20));
  await attempt(async () => {
    tell();
    await views.get(name).enter?.();
    view = name;
  });
}

// Answering

const targets = () => views.get(view).targets?.() ?? [];

function answer(given) {
  const images = targets();
  const { src, complete, naturalWidth } = element("picture");
  const isShown = view !== "label" || src.startsWith("data:") || (complete && naturalWidth);
  if (!images.length || !(isShown || given === SKIP)) return;
  attempt(async () => {
    await source.answer(images, given);
    tell(images.length > 1 ? `${counted(images.length, "image")}: ` : "Last answer: ", isolated(wordsFor(given)));
    await views.get(view).answered();
  });
}

const choose = (label) => (views.get(view).choose ?? (() => answer({ label, role: "" })))(label);

function chooseOrAdd(name) {
  if (targets().length || source.classes().includes(name)) choose(name);
  else attempt(() => source.rename("", name));
}

const undo = () =>
  attempt(async () => {
    if (!source.canUndo()) return;
    const ids = await source.undo();
    const place = source.questions.findLastIndex((image) => image.id === ids[0]);
    if (ids.length === 1 && place >= 0) position = place;
    tell(ids.length ? `Undone for ${counted(ids.length, "image")}.` : "Undone.");
    await views.get(view).enter?.();
  });

function go(target) {
  position = Math.max(0, Math.min(target, source.questions.length));
  typing = null;
  tell();
  show();
}

views.set("label", {
  targets: () => source.questions.slice(position, position + 1),
  enter: () => (position = position < source.questions.length ? position : source.nextOpen(0)),
  answered: () => (position = source.nextOpen(position + 1)),
  accept() {
    const image = source.questions[position];
    if (!image) source.end();
    else if (isAnswered(image)) go(source.nextOpen(position + 1));
    else if (offeredGuess(image)) choose(image.guess);
  },
  show() {
    const image = source.questions[position];
    element("question").hidden = !image;
    element("ending").hidden = Boolean(image);
    if (!image) return {};
    const address = source.picture(image, false);
    if (element("picture").getAttribute("src") !== address) {
      // A new element is blank until it has loaded, where the old one would show the last image.
      const picture = Object.assign(new Image(), { id: "picture", alt: "The image to label" });
      picture.onerror = () => tell("This file cannot be shown. Skip it, or go on with →.");
      element("picture").replaceWith(Object.assign(picture, { src: address }));
    }
    element("name").textContent = image.path;
    if (isAnswered(image)) return { offer: ["Keep your answer,", wordsFor(image)], marked: image };
    if (image.role === "audit") return { note: "An audit image scores the model, so it has no guess." };
    return offeredGuess(image) ? { offer: ["The model says", image.guess] } : {};
  },
});

const offeredGuess = (image) => source.classes().includes(image.guess);

// Typing a name. The mode "add" puts a new name first, "any" puts it last, and "find" has none.

function startTyping(mode, text = "", take = chooseOrAdd) {
  typing = { mode, take, highlight: 0 };
  const box = element("typed");
  box.value = text;
  box.placeholder = box.ariaLabel = mode === "add" ? "The name, then Enter" : "Part of a name";
  show();
  box.focus();
}

/** The names to offer: every class, or those that fit the typed text, the closest first. */
function choices() {
  const text = typing ? element("typed").value.trim().normalize("NFC") : "";
  if (!text) return source.classes().map((name) => ({ name }));
  const sought = gist(text);
  const distance = (name) => (gist(name) === sought ? 0 : gist(name).startsWith(sought) ? 1 : 2);
  const order = (a, b) => distance(a) - distance(b) || (b === text) - (a === text);
  const found = source.classes().filter((name) => gist(name).includes(sought)).sort(order);
  // "ripe" may mean "unripe", or a new class.
  const offered = found.map((name) => ({ name, isNear: typing.mode === "any" && distance(name) === 2 }));
  const isRespelling = found.length === 1 && found[0] === typing.renamed && found[0] !== text;
  if (found.length && !distance(found[0]) && !isRespelling) return offered;
  const fresh = { name: text, isNew: true };
  if (typing.mode === "add") return [fresh, ...offered];
  const near = found.length ? [] : source.classes().filter((x) => isNearMiss(gist(x), sought));
  offered.push(...near.map((name) => ({ name, isNear: true })));
  return typing.mode === "find" ? offered : [...offered, fresh];
}

function take({ name, isNew }) {
  const why = isNew && objection(name, source.classes());
  if (why) tell(isolated(name), ` ${why}. Choose another name.`);
  else (typing?.take ?? choose)(name);
}

function takeHighlighted() {
  const chosen = element("typed").value.trim() && choices()[typing.highlight];
  if (chosen?.isNear && !typing.isWarned) {
    typing.isWarned = true;
    tell("Did you mean ", isolated(chosen.name), "? Enter takes it, and ↓ goes on.");
  } else if (chosen) take(chosen);
  else tell("No class has that name. New class adds one.");
}

function moveHighlight(change) {
  typing.highlight = Math.max(0, Math.min(typing.highlight + change, choices().length - 1));
  show();
}

// Showing

function show() {
  for (const name of views.keys()) {
    element(`${name}-view`).hidden = name !== view;
    element(`to-${name}`).ariaPressed = name === view;
  }
  const { offer, note, marked } = views.get(view).show() ?? {};
  const { words, share } = source.progress();
  element("position").textContent = words;
  element("progress").value = share;
  element("previous").disabled = view !== "label" || position === 0;
  element("next").disabled = view !== "label" || position === source.questions.length;
  element("undo").disabled = !source.canUndo();
  for (const id of ["other", "skip"]) {
    Object.assign(element(id), { disabled: !targets().length, ariaPressed: marked?.role === id });
  }
  element("typed").hidden = !typing;
  if (!typing) element("typed").blur();
  element("accept").hidden = !offer || Boolean(typing);
  [element("verb").textContent, element("guess").textContent] = offer ?? ["", ""];
  element("hint").hidden = Boolean(offer || typing);
  element("hint").textContent =
    note ?? (source.classes().length ? "Choose a class, or type its name." : "Type this image's class.");
  showClasses(marked?.label);
}

function showClasses(marked) {
  const keys = typing ? new Map() : keysOf(source.classes());
  const hasText = typing && element("typed").value.trim();
  const buttons = choices().map((choice, place) => {
    const made = button(() => take(choice), isolated(choice.name));
    if (choice.isNew) made.prepend(tagged("b", "New:"));
    if (keys.has(choice.name)) made.prepend(tagged("kbd", keys.get(choice.name)));
    made.ariaPressed = hasText ? place === typing.highlight : choice.name === marked;
    return made;
  });
  element("classes").replaceChildren(...buttons);
  if (typing) buttons[typing.highlight]?.scrollIntoView({ block: "nearest" });
}

// Keys and clicks

const COMMANDS = new Map([
  ["Enter", () => views.get(view).accept?.()],
  ["+", () => startTyping("add")],
  ["=", () => startTyping("add")], // the same key, without Shift
  ["/", () => startTyping("find")],
  [".", () => answer(OTHER)],
  ["-", () => answer(SKIP)],
  ["Backspace", undo],
  ["ArrowLeft", () => view === "label" && go(position - 1)],
  ["ArrowRight", () => view === "label" && go(source.onward(position))],
]);
const TYPING_COMMANDS = new Map([
  ["Enter", takeHighlighted],
  ["Escape", () => go(position)],
  ["ArrowUp", () => moveHighlight(-1)],
  ["ArrowDown", () => moveHighlight(1)],
]);

function commandFor(event) {
  if (event.ctrlKey || event.metaKey) {
    return event.key === "s" ? source.save : event.key === "z" && !typing ? undo : undefined;
  }
  if (event.altKey || event.isComposing) return undefined;
  // A control that was reached with Tab keeps its own Enter and Space. The style shows that.
  if (event.target.matches("button, a") && ["Enter", " "].includes(event.key)) return undefined;
  if (typing) return TYPING_COMMANDS.get(event.key);
  if (COMMANDS.has(event.key)) return COMMANDS.get(event.key);
  if (!/^[\p{L}\p{N}]$/u.test(event.key)) return undefined;
  const match = [...keysOf(source.classes())].find(([, key]) => key === event.key);
  return match ? () => choose(match[0]) : () => startTyping("any", event.key);
}

let lastTap = -Infinity;

/** A second tap, or one on a picture that has yet to appear, would answer for an unseen image. */
function isTooSoon(event) {
  const isLoading = [...document.querySelectorAll(`#${view}-view img:not([loading=lazy])`)]
    .some((picture) => !picture.complete && !picture.src.startsWith("data:"));
  if (isLoading || event.timeStamp - lastTap < DOUBLE_TAP_MS) return true;
  lastTap = event.timeStamp;
  return false;
}

function start() {
  document.addEventListener("keydown", (event) => {
    const command = commandFor(event);
    if (!command) return;
    event.preventDefault();
    // A key that is held down must not answer for images that nobody has seen.
    if (isBusy || (event.repeat && !event.key.startsWith("Arrow"))) return;
    const isConfirming = view === "confirm" && !typing && event.key === "Enter";
    if (!(isConfirming && isTooSoon(event))) command();
  });
  const onClick = (event) => {
    const control = event.detail && event.target.closest("button");
    if (!control) return;
    control.blur(); // or it would take the next Enter for itself
    if (control.closest("#classes, #accept, #other, #skip") && isTooSoon(event)) event.stopPropagation();
  };
  document.addEventListener("click", onClick, { capture: true });
  element("typed").oninput = () => {
    Object.assign(typing, { highlight: 0, isWarned: false });
    show();
  };
  const keys = { previous: "ArrowLeft", next: "ArrowRight", accept: "Enter", other: ".", skip: "-" };
  for (const [id, key] of Object.entries(keys)) element(id).onclick = COMMANDS.get(key);
  for (const mode of ["add", "find"]) {
    element(mode).onclick = () => (typing ? go(position) : startTyping(mode));
  }
  element("undo").onclick = undo;
  for (const name of views.keys()) element(`to-${name}`).onclick = () => openView(name);
  position = source.nextOpen(0);
  show();
}
