/** Quantities as flags take them. The server has the last word on what is valid. */

function inLargestUnit(value: number | null | undefined, units: [string, number][]): string {
  if (value == null) return "";
  const [unit, size] = units.find(([, size]) => value % size === 0) ?? ["", 1];
  return `${value / size}${unit}`;
}

export const bytesText = (value?: number | null): string =>
  inLargestUnit(value, [
    ["Gi", 2 ** 30],
    ["Mi", 2 ** 20],
    ["G", 1e9],
    ["M", 1e6],
    ["Ki", 1024],
  ]);

export const durationText = (ms?: number | null): string =>
  inLargestUnit(ms, [
    ["d", 86_400_000],
    ["h", 3_600_000],
    ["m", 60_000],
    ["s", 1000],
    ["ms", 1],
  ]);

export const coresText = (millis?: number | null): string => (millis == null ? "" : String(millis / 1000));

/** In thousandths, or null if the text is no portion. */
export function parsePortion(text: string): number | null {
  const match = /^(\d*\.?\d+)\s*(%?)$/.exec(text.trim());
  const thousandths = Math.round(Number(match?.[1]) * (match?.[2] ? 10 : 1000));
  return thousandths > 0 && thousandths <= 1000 ? thousandths : null;
}

export function parseBytes(text: string): number | null {
  const [, amount, prefix, binary] = /^(\d*\.?\d+)\s*([kmgt])(i?)b?$/i.exec(text.trim()) ?? [];
  return prefix
    ? Number(amount) * (binary ? 1024 : 1000) ** ("kmgt".indexOf(prefix.toLowerCase()) + 1)
    : null;
}
