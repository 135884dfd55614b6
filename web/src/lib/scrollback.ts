export const MAX_LINES = 5000;
const MAX_LINE_LENGTH = 4000;

const CONTROLS =
  // biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it removes
  /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]|[\x00-\x08\x0b-\x1f\x7f]/g;

/** A progress bar redraws its line after a carriage return, so only the last drawing counts. */
const lastDrawing = (line: string) => line.slice(line.lastIndexOf("\r", line.trimEnd().length - 1) + 1);

function plain(line: string): string {
  const text = lastDrawing(line);
  return text.slice(0, MAX_LINE_LENGTH).replace(CONTROLS, "") + (text.length > MAX_LINE_LENGTH ? "…" : "");
}

/** The end of a terminal's output as plain lines, in bounded memory. */
export class Scrollback {
  private finished: string[] = [];
  private open = "";

  write(text: string): void {
    const lines = (this.open + text).split("\n");
    this.open = lastDrawing(lines.pop() ?? "").slice(0, MAX_LINE_LENGTH + 1);
    this.finished = this.finished.concat(lines.slice(-MAX_LINES).map(plain)).slice(-MAX_LINES);
  }

  lines(): string[] {
    return this.open ? [...this.finished, plain(this.open)] : this.finished;
  }
}
