// Numbers, times and messages for people, in the browser's locale and time zone.

const whole = new Intl.NumberFormat();
const short = new Intl.NumberFormat(undefined, { notation: "compact", maximumFractionDigits: 1 });
const share = new Intl.NumberFormat(undefined, { style: "percent" });
const day = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
const minute = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @param {number} value */
export const number = (value) => whole.format(value);

/** @param {number} value */
export const compact = (value) => short.format(value);

/** @param {number} part @param {number} total */
export const percent = (part, total) =>
  part > 0 && part < total / 200 ? `<${share.format(0.01)}` : share.format(part / total);

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string} time */
export const date = (time) => day.format(new Date(time));

/** @param {string} time */
export const dateTime = (time) => minute.format(new Date(time));

/** @param {string} text */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** What to do here, where the API's advice names a flag of a command. */
const ADVICE_FOR_FLAG = new Map([
  ["--replace", "the option “Replace links that differ” changes it"],
  ["--encoding", "name the file's encoding under Options, such as windows-1252"],
  ["--date-order", "choose the order of dates under Options"],
  ["--domain", "put each site in a file of its own, and name its domain under Options"],
]);

/** The API gives its advice on commands in a clause of its own. @param {string} text */
function withoutCommands(text) {
  return text.replace(/; [^;\n]*?(?:(?<=[ `])--[a-z]|`shunt )[^;\n]*/g, (clause) => {
    const advice = ADVICE_FOR_FLAG.get(/--[a-z-]+/.exec(clause)?.[0] ?? "");
    return advice ? `; ${advice}` : "";
  });
}

/** The API's messages are clauses. One may start with an address, which keeps its case. @param {string} message */
export function sentence(message) {
  const text = withoutCommands(message);
  return text.replace(/^[a-z]+ /, capitalised) + (/[.!?]$/.test(text) ? "" : ".");
}

/** @param {unknown} error */
export const messageOf = (error) => quoted(sentence(error instanceof Error ? error.message : String(error)));

/** The API quotes with backticks. @param {string} text */
export const quoted = (text) => text.replace(/`([^`]*)`/g, "“$1”");

/** As `2030-01-31T12:00`, by the local clock. @param {Date} time */
export function localTime(time) {
  return new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}
