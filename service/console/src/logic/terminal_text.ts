// A log as a terminal would show it: with its colours, and with lines that CR has overwritten.

export interface Styled {
  text: string;
  /** Class names. */
  style: string;
}

// A control sequence, a command such as a window's title, another escape, or a control character.
const CONTROL =
  // eslint-disable-next-line no-control-regex
  /(\x1b\[[0-?]*[ -/]*[@-~]?|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]?|[\0-\x08\n-\x1f])/;

/** By the last digit of their codes. Black and white would be unreadable in one of the themes. */
const TONES = ["muted", "bad", "good", "warn", "busy", "magenta", "cyan", ""];

interface Pen {
  tone: string;
  isBold: boolean;
}

function applyCodes(pen: Pen, codes: number[]): void {
  for (let code = codes.shift(); code !== undefined; code = codes.shift()) {
    if (code === 38 || code === 48) codes.splice(0, codes[0] === 5 ? 2 : 4); // Other palettes.
    if (code === 0 || code === 38 || code === 39) pen.tone = "";
    if (code === 0 || code === 1 || code === 22) pen.isBold = code === 1;
    if (/^[39][0-7]$/.test(String(code))) pen.tone = TONES[code % 10] ?? "";
  }
}

export function terminalText(log: string): Styled[] {
  const pieces: Styled[] = [];
  const pen = { tone: "", isBold: false };
  let lineStart = 0;
  let hasReturned = false;
  log.split(CONTROL).forEach((text, i) => {
    if (text === "\r") {
      hasReturned = true;
    } else if (text === "\n") {
      lineStart = pieces.push({ text, style: "" });
      hasReturned = false;
    } else if (text.startsWith("\x1b[") && text.endsWith("m")) {
      applyCodes(pen, text.slice(2, -1).split(";").map(Number));
    } else if (i % 2 === 0 && text) {
      if (hasReturned) pieces.length = lineStart;
      hasReturned = false;
      pieces.push({ text, style: `${pen.tone} ${pen.isBold ? "bold" : ""}`.trim() });
    }
  });
  return joinAlike(pieces);
}

function joinAlike(pieces: Styled[]): Styled[] {
  const joined: Styled[] = [];
  for (const piece of pieces) {
    const last = joined.at(-1);
    if (last && (last.style === piece.style || piece.text === "\n")) last.text += piece.text;
    else joined.push(piece);
  }
  return joined;
}
