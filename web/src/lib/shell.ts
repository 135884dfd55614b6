import type { Bytes } from "../api/types";

const PLAIN_WORD = /^[\w@%+=:,./-]+$/;

export const quote = (word: string): string =>
  PLAIN_WORD.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

/** The words of a line that needs no shell, or else null. */
export function plainWords(line: string): string[] | null {
  const words = line.trim().split(/ +/);
  return words.every((word) => PLAIN_WORD.test(word)) && !words[0]?.includes("=") ? words : null;
}

export function textOf(value: Bytes): string {
  if (typeof value === "string") return value;
  return new TextDecoder().decode(Uint8Array.from(atob(value.base64), (byte) => byte.charCodeAt(0)));
}

/** The line behind a command that the server made of one, or else null. */
export function shellLine(command: Bytes[]): string | null {
  const [program, flag, line] = command.map(textOf);
  return command.length === 3 && program === "/bin/sh" && flag === "-c" ? (line ?? null) : null;
}

export const commandText = (command: Bytes[]): string =>
  shellLine(command) ?? command.map(textOf).map(quote).join(" ");
