"use strict";
// The rules for class names, which are those of support/cells.py and tables/spelling.py.
// Users' text enters the page only through textContent, and is never the key of an object.

const content = JSON.parse(document.getElementById("content").textContent);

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

function objection(name, classes) {
  const names = [...classes, name];
  const meansNone = new RegExp(`^(${content.noLabel})$`, "i").test(name);
  if (meansNone || content.placeholders.includes(name)) return "reads as a missing label";
  if (names.includes("-1") && names.includes("0")) return "would make -1 read as a missing label";
  if (!gist(name) || /[\p{Cc}\p{Cs}]/u.test(name)) return "has characters that can't be shown";
  if (name[0] === "'" && looksLikeFormula(name.slice(1))) return "would lose its apostrophe";
  if (/^'.+'$/.test(looksLikeFormula(name) ? `'${name}` : name)) return "would lose an apostrophe";
  if (name.length > 200) return "is too long";
  return null;
}

/** Whether two names differ by about one slip of a finger. */
function isNearMiss(a, b) {
  let start = 0;
  while (start < a.length && a[start] === b[start]) start++;
  const rests = (name) => [0, 1, 2].map((skipped) => name.slice(start + skipped));
  return Math.min(a.length, b.length) > 2 && rests(a).some((x, n) =>
    rests(b).some((y, m) => x === y && (n + m < 3 || a[start] === b[start + 1])));
}

/** Digits answer at once. Letters never do, since they may begin a name that is being typed. */
function keysOf(classes) {
  if (!classes.some((name) => /^[0-9]/.test(name))) {
    return new Map(classes.slice(0, 10).map((name, place) => [name, `${(place + 1) % 10}`]));
  }
  const isOnly = (name) => classes.every((other) => other === name || other[0] !== name);
  return new Map(classes.filter((x) => /^[0-9]$/.test(x) && isOnly(x)).map((x) => [x, x]));
}
