// What has to be in the browser: the text being typed, and all that must outlive the page and its server.
import * as CM from "nicegui-codemirror";
import { indentation } from "./indentation.js";

const LONGEST_TEXT = 200_000; // characters; a message to the server holds 1 MB

let editor, view, prefix;
let base; // the file's text that the editor's began as
let draftKey; // each page has its own, so that no page writes over another's draft

const text = () => view.state.doc.toString();
const sendable = () => (view.state.doc.length > LONGEST_TEXT ? null : text());
const storedKeys = (kind) => Object.keys(localStorage).filter((key) => key.startsWith(`${prefix}${kind}:`));

function keepDraft() {
  if (text() === base) localStorage.removeItem(draftKey);
  else localStorage.setItem(draftKey, JSON.stringify({ text: text(), base, time: Date.now() }));
}

function latestOtherDraft() {
  const drafts = storedKeys("draft").map((key) => ({ key, ...JSON.parse(localStorage.getItem(key)) }));
  return drafts.filter((draft) => draft.key !== draftKey && draft.text !== text()).sort((a, b) => b.time - a.time)[0];
}

let offered;
function offerDraft() {
  offered = latestOtherDraft();
  emitEvent("draft", offered ? new Date(offered.time).toLocaleString() : "");
}

function report() {
  emitEvent("text", sendable());
  keepDraft();
}

function replace(newText, newBase) {
  base = newBase;
  emitEvent("base", base);
  if (text() === newText) return report();
  const selection = { anchor: Math.min(view.state.selection.main.head, newText.length) };
  view.dispatch({ changes: { from: 0, to: view.state.doc.length, insert: newText }, selection });
}

window.page = {
  async start(editorId, file, fileText) {
    editor = getElement(editorId);
    view = await editor.editorPromise;
    prefix = `${file}:`;
    draftKey = `${prefix}draft:${window.clientId}`;
    base = fileText;
    const reporter = CM.EditorView.updateListener.of((update) => update.docChanged && report());
    view.dispatch({ effects: CM.StateEffect.appendConfig.of([reporter, indentation]) });
    window.socket.on("connect", report); // what was typed as the connection broke may not have arrived
    window.addEventListener("pagehide", keepDraft); // another page may have discarded it
    window.addEventListener("keydown", (event) => {
      if (!(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "s") return;
      event.preventDefault();
      page.save();
    });
    const notes = storedKeys("note").map((key) => [key.slice(`${prefix}note:`.length), localStorage.getItem(key)]);
    emitEvent("notes", Object.fromEntries(notes));
    report();
    offerDraft();
    document.body.dataset.started = true;
  },

  save() {
    emitEvent("save", sendable());
  },

  download(name) {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([text()]));
    link.download = name;
    link.click();
  },

  // Keys may have been pressed that the server has not heard of, so only the browser can tell that nothing is lost.
  follow(fileText) {
    if (text() === base || text() === fileText) replace(fileText, fileText);
  },

  load(fileText) {
    replace(fileText, fileText);
  },

  rebase(fileText) {
    base = fileText;
    keepDraft();
    for (const key of storedKeys("draft")) {
      if (JSON.parse(localStorage.getItem(key)).text === base) localStorage.removeItem(key);
    }
  },

  restoreDraft() {
    if (!offered) return;
    draftKey = offered.key; // what was typed on this page stays under its old key, and is offered next
    replace(offered.text, offered.base);
    offerDraft();
  },

  discardDraft() {
    if (offered) localStorage.removeItem(offered.key);
    offerDraft();
  },

  note(name, value) {
    if (value) localStorage.setItem(`${prefix}note:${name}`, value);
    else localStorage.removeItem(`${prefix}note:${name}`);
  },

  mark(problems) {
    if (!view) return; // the first report brings them again
    const lines = text().split("\n");
    const marks = problems.flatMap(([number, message]) => {
      const line = Math.min(number, lines.length);
      const position = [...lines.slice(0, line).join("\n")].length;
      return [
        { kind: "line", line, class: "wrong-line" },
        { kind: "widget", position, text: message, class: "wrong-note" },
      ];
    });
    editor.setDecorations(marks);
  },

  // One upload at a time, so that the picture that was dropped last arrives last.
  uploads: Promise.resolve(),
  upload(uploaderId, file, onUnreadable) {
    const uploader = getElement(uploaderId);
    uploader.$refs.qRef.reset();
    page.uploads = page.uploads.then(async () => {
      try {
        const body = new FormData();
        body.append("file", new File([await file.arrayBuffer()], file.name)); // a folder cannot be read
        const response = await fetch(uploader.computed_url, { method: "POST", body });
        if (!response.ok) onUnreadable();
      } catch {
        onUnreadable();
      }
    });
  },
};
