// Indents a config as it is typed, so that nobody has to count spaces.
import * as CM from "nicegui-codemirror";

const STEP = 2;
const SECTION = /^ +(input|head|data|train|decision|blocks|when|allow|extends|description)$/;
const LAYER_KEY_TOO = /^ +(name|expect)$/;
const HOLDS_ANY_KEY = /^(blocks|when):/;

const indentOf = (line) => line.search(/\S|$/);
const keyColumn = (line) => line.match(/^ *(- +)*/)[0].length;
const lastDash = (line) => line.slice(0, keyColumn(line)).lastIndexOf("-");
const withoutComment = (line) => line.replace(/(^|\s)#.*/, "").trimEnd();
const opensBlock = (line) => /(:|^ *-)$/.test(withoutComment(line));
const count = (line, brackets) => line.split(brackets).length;

// The nearest line above, then the line that holds that one, and so on outwards.
function* linesAround(doc, number) {
  let limit = Infinity;
  for (let above = number - 1; above >= 1 && limit > 0; above--) {
    const line = withoutComment(doc.line(above).text);
    if (line && indentOf(line) < limit) {
      limit = indentOf(line);
      yield line;
    }
  }
}

function put(view, from, to, insert) {
  const selection = { anchor: from + insert.length };
  view.dispatch({ changes: { from, to, insert }, selection, scrollIntoView: true, userEvent: "input" });
  return true;
}

function newLine(view) {
  const { doc, selection } = view.state;
  const { from, to } = selection.main;
  const line = doc.lineAt(from);
  const before = line.text.slice(0, from - line.from);
  if (line.text && !line.text.trim()) {
    const outer = [...linesAround(doc, line.number)].map(indentOf).find((indent) => indent < line.length);
    return put(view, line.from, Math.max(to, line.to), " ".repeat(outer ?? 0));
  }
  if (!before.trim() || count(before, /[[{]/) > count(before, /[\]}]/)) return false;
  let indent = lastDash(before) >= 0 ? lastDash(before) : indentOf(before);
  if (opensBlock(before)) indent = keyColumn(before) + STEP;
  const spaces = indentOf(doc.sliceString(to, doc.lineAt(to).to));
  return put(view, from, to + spaces, `\n${" ".repeat(indent)}`);
}

// A dash joins the list that it stands in, and a section's key goes to the margin.
function typed(view, from, to, character) {
  const line = view.state.doc.lineAt(from);
  const before = line.text.slice(0, from - line.from);
  if (!["-", ":"].includes(character) || to !== line.to) return false;
  const around = [...linesAround(view.state.doc, line.number)];
  if (!around.length) return false;
  if (character === "-" && !before.trim() && !opensBlock(around[0])) {
    const dashes = around.map(lastDash).filter((column) => column >= 0);
    const dash = dashes.find((column) => column <= before.length) ?? dashes.at(-1);
    return dash !== undefined && put(view, line.from, to, `${" ".repeat(dash)}-`);
  }
  if (character !== ":" || HOLDS_ANY_KEY.test(around.at(-1))) return false;
  // No key can stand among the dashes of a list, so there it is not a layer's.
  const standsAmongDashes = around.some((above) => lastDash(above) === indentOf(before));
  const isSection = SECTION.test(before) || (LAYER_KEY_TOO.test(before) && standsAmongDashes);
  return isSection && put(view, line.from, to, `${before.trim()}:`);
}

export const indentation = CM.Prec.highest([
  CM.keymap.of([{ key: "Enter", run: newLine }]),
  CM.EditorView.inputHandler.of(typed),
  CM.indentService.of(() => null), // or the editor's own rules for YAML would move the line again
]);
