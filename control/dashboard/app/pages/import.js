// Takes a file, previews its import, and then imports it.

/** @import { ImportReport } from "../../shapes.js" */
/** @import { Visit } from "../address.js" */
import { href } from "../address.js";
import { LONG_TIMEOUT_MS, Problem, send } from "../api.js";
import { counted, messageOf } from "../format.js";
import { exportButton } from "../lists/export.js";
import { readLines } from "../lists/lines.js";
import { FORMAT_NAMES, changedBy, importReport } from "../lists/report.js";
import { button } from "../ui/buttons.js";
import { warnings } from "../ui/confirming.js";
import { ask } from "../ui/dialog.js";
import { fill, h, refill } from "../ui/dom.js";
import { TYPING_PAUSE_MS, VERBATIM, checkbox, field, input, select, textIn } from "../ui/form.js";
import { card, disclosure, notice, pageHeader } from "../ui/parts.js";
import { empty, loading, region } from "../ui/states.js";
import { toast } from "../ui/toast.js";

/** The server holds a file up to this size, and reads a larger one while it arrives. */
const HELD_BYTES = 16 * 2 ** 20;
const LISTED_FINDINGS = 1000;
const DATE_ORDERS = [
  ["", "Tell from the content"],
  ["dmy", "Day first"],
  ["mdy", "Month first"],
];
const STATUSES = [
  ["", "As the format has it"],
  ...["301", "302", "303", "307", "308"].map((status) => [status, status]),
];
const QUERY_RULES = [
  ["", "As the format has it"],
  ["true", "Pass it on"],
  ["false", "Drop it"],
];

/** @param {() => void} oninput */
function importOptions(oninput) {
  const [format, domain] = [
    select("format", [["", "Tell from the content"], ...Object.entries(FORMAT_NAMES)]),
    input("domain", { ...VERBATIM, placeholder: "As the file says" }),
  ];
  const encoding = input("encoding", { ...VERBATIM, placeholder: "UTF-8" });
  const dateOrder = select("date_order", DATE_ORDERS);
  const status = select("redirect_status", STATUSES);
  const forwardQuery = select("forward_query", QUERY_RULES);
  const [replace, anyDomain, ignoreCase] = ["replace", "any_domain", "ignore_case"].map((name) =>
    checkbox(name, false),
  );
  const element = h(
    "div",
    { class: "stack", oninput },
    h(
      "div",
      { class: "field-grid" },
      field("Format", format),
      field("Domain", domain),
      field("Encoding", encoding, "Such as windows-1252"),
      field("Dates", dateOrder, "For those such as 05/03/2024"),
      field("Redirect status", status, "For lines that name none"),
      field("Visitor's query", forwardQuery, "For lines that do not say"),
    ),
    h(
      "div",
      { class: "checks" },
      field("Replace links that differ", replace),
      field("Drop the file's domains", anyDomain),
      field("Ignore letter case", ignoreCase),
    ),
  );
  const read = () => ({
    format: format.value,
    domain: textIn(domain),
    encoding: textIn(encoding),
    date_order: dateOrder.value,
    redirect_status: status.value,
    forward_query: forwardQuery.value,
    replace: replace.checked,
    any_domain: anyDomain.checked,
    ignore_case: ignoreCase.checked,
  });
  return { element, read };
}

/** A file may be dropped anywhere on the page. @param {AbortSignal} signal @param {(file: File) => void} onFile */
function dropZone(signal, onFile) {
  const picker = h("input", { type: "file", "aria-label": "File to import" });
  const prompt = h(
    "div",
    {},
    empty(
      "upload",
      "Drop a file here, or choose one",
      "A spreadsheet, another shortener's export, or the redirects of Apache, nginx, Caddy, Netlify or another server.",
    ),
  );
  const zone = h("div", { class: "drop" }, prompt, picker);

  /** @param {File | undefined} file */
  function take(file) {
    if (!file) return;
    fill(prompt, empty("upload", file.name, "Drop or choose another to preview that."));
    zone.classList.add("filled");
    onFile(file);
    // Or choosing the same file again, once it is mended, would be no change.
    picker.value = "";
  }

  /** @param {DragEvent} event */
  function onDrag(event) {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    zone.classList.toggle("over", event.type === "dragover");
    if (event.type === "drop") take(event.dataTransfer.files[0]);
  }

  picker.addEventListener("change", () => take(picker.files?.[0]));
  for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"]))
    addEventListener(type, onDrag, { signal });
  return zone;
}

/** Shows how much of a file the server has taken. A small one is gone at once, so its bar has no measure. */
function progressBar(/** @type {Blob} */ file, /** @type {string} */ label) {
  const element = h("progress", { "aria-label": label });
  const onProgress = (/** @type {number} */ share) => file.size > HELD_BYTES && (element.value = share);
  return { element, onProgress };
}

/**
 * @param {ImportReport} preview @param {Blob} file
 * @param {(onProgress: (share: number) => void) => Promise<ImportReport>} submit
 * @param {(report: ImportReport) => void} done
 */
function confirmImport(preview, file, submit, done) {
  const { replaced, skipped } = preview;
  const progress = progressBar(file, "Importing");
  progress.element.hidden = true;
  ask({
    title: `Import ${changedBy(preview)}?`,
    body: [
      h("p", {}, "They are served at once.", skipped > 0 && ` ${counted(skipped, "line")} will be skipped.`),
      replaced > 0 && notice("warn", `${counted(replaced, "existing link")} will be replaced.`),
      progress.element,
    ],
    verb: "Import",
    isDestructive: replaced > 0,
    submit: () => {
      progress.element.hidden = false;
      return submit(progress.onProgress).finally(() => (progress.element.hidden = true));
    },
    done,
  });
}

/** @param {string} why */
function refusal(why) {
  const element = notice("bad", h("strong", {}, "This file cannot be imported. "), why);
  element.role = "alert";
  return element;
}

/** @param {Visit} visit */
export function importPage(visit) {
  /** @type {File | null} */
  let file = null;
  let options = importOptions(previewAnew);
  const spoken = h("p", { class: "unseen", role: "status" });

  /** The old preview goes at once, or its button would import with the old options. */
  function previewAnew() {
    if (!file) return;
    fill(outcome.element, loading());
    outcome.reload();
  }

  /** @param {ImportReport} report @param {Map<number, string>} lines */
  function showDone(report, lines) {
    const next = h("a", { class: "button primary", href: href("links") }, "See the links");
    refill(outcome.element, importReport("Imported", report, lines, next));
    toast(`Imported ${changedBy(report) || "nothing"}`);
  }

  function showDoubt() {
    const advice =
      "The import gave no answer, so some or all of its links may be live. A new preview shows what is left.";
    fill(outcome.element, notice("warn", advice), h("div", {}, button("Preview again", previewAnew)));
  }

  /** @param {Blob} body @param {ReturnType<typeof options.read>} chosen @param {string} name @param {AbortSignal} signal */
  async function preview(body, chosen, name, signal) {
    const request = { body, timeoutMs: LONG_TIMEOUT_MS };
    const query = { name, limit: LISTED_FINDINGS, ...chosen };
    const { element, onProgress } = progressBar(body, "Reading the file");
    fill(outcome.element, card(null, h("div", { class: "padded" }, element)));
    /** @type {ImportReport} */
    const report = await send("POST", "imports", {
      ...request,
      query: { ...query, dry_run: true },
      signal,
      onProgress,
    });
    const remarked = [...report.problems, ...report.warnings].map(({ line }) => line);
    // A browser knows fewer encodings than the server, and the report stands without the lines.
    const lines = await readLines(body, chosen.encoding, remarked).catch(() => new Map());
    const count = report.imported + report.replaced + (report.rulesets ?? []).filter(({ action }) => action).length;
    fill(spoken, `Previewed: ${counted(count, "change")}, ${counted(report.skipped, "line")} skipped`);
    const warn = warnings();
    /** @param {(share: number) => void} onSent */
    async function submit(onSent) {
      const run = (/** @type {boolean} */ isDryRun) =>
        send("POST", "imports", { ...request, query: { ...query, dry_run: isDryRun }, onProgress: onSent });
      // Others may have made links since the preview.
      const { replaced } = chosen.replace ? await run(true) : report;
      warn(replaced > report.replaced && `This would now replace ${counted(replaced, "existing link")}.`);
      return run(false).catch((error) => {
        if (error instanceof Problem && error.isInDoubt) showDoubt();
        throw error;
      });
    }
    const confirm = () => confirmImport(report, body, submit, (result) => showDone(result, lines));
    const title = count > 0 ? "Preview: nothing is changed yet" : "Preview: this file changes nothing";
    return [
      body.size > HELD_BYTES && notice("warn", "This file is too large to be checked for chains and loops."),
      importReport(
        title,
        report,
        lines,
        count > 0 && button(`Import ${changedBy(report)}`, confirm, { kind: "primary" }),
      ),
    ];
  }

  const outcome = region(visit.signal, async (signal) => {
    if (!file) return null;
    await new Promise((resolve) => setTimeout(resolve, TYPING_PAUSE_MS));
    // A small file is read once, so what is imported is what was previewed, even if the file changes meanwhile.
    const body = file.size > HELD_BYTES ? file : new Blob([await file.arrayBuffer()]);
    signal.throwIfAborted();
    return preview(body, options.read(), file.name, signal).catch((error) =>
      error instanceof Problem && error.status === 422 ? refusal(messageOf(error)) : Promise.reject(error),
    );
  });

  const zone = dropZone(visit.signal, (chosen) => {
    // Options that were chosen for one file may be wrong for another. A mended copy keeps them.
    if (file && file.name !== chosen.name) {
      const fresh = importOptions(previewAnew);
      options.element.replaceWith(fresh.element);
      options = fresh;
    }
    file = chosen;
    previewAnew();
  });
  return [
    pageHeader("Import", "See what a list would change before it does.", exportButton()),
    card(null, h("div", { class: "padded stack" }, zone, disclosure("Options", options.element))),
    outcome.element,
    spoken,
  ];
}
