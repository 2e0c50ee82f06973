// Reads some lines of a file, to show them beside what the server says of them.

/** The rest of a longer line is not kept. */
const SHOWN_CHARACTERS = 400;

/** @param {Blob} file @param {string | null} named */
async function encodingOf(file, named) {
  const [first, second] = new Uint8Array(await file.slice(0, 2).arrayBuffer());
  if (first === 0xff && second === 0xfe) return "utf-16le";
  return first === 0xfe && second === 0xff ? "utf-16be" : (named ?? "utf-8");
}

/**
 * Returns the lines that have these numbers. It reads only as far as the last, and holds no others.
 * @param {Blob} file @param {string | null} encoding @param {number[]} numbers
 */
export async function readLines(file, encoding, numbers) {
  const lines = new Map(numbers.filter((number) => number > 0).map((number) => [number, ""]));
  const last = Math.max(0, ...numbers);
  const reader = file
    .stream()
    .pipeThrough(new TextDecoderStream(await encodingOf(file, encoding)))
    .getReader();
  let endedInReturn = false;
  for (let number = 1; number <= last;) {
    const { value, done } = await reader.read();
    if (done) break;
    // The two characters of a line's end may come in two pieces.
    const text = endedInReturn ? value.replace(/^\n/, "") : value;
    endedInReturn = value.endsWith("\r");
    text.split(/\r\n|\n|\r/).forEach((part, at) => {
      if (at > 0) number++;
      if (lines.has(number)) lines.set(number, (lines.get(number) + part).slice(0, SHOWN_CHARACTERS));
    });
  }
  await reader.cancel();
  return lines;
}
