type Cell = string | number | boolean | null | undefined;

/** As in `gpuslice report -o csv`, a spreadsheet takes no text for a formula. */
function csvCell(cell: Cell): string {
  if (typeof cell === "number") return cell.toFixed(6);
  const text = String(cell ?? "").replace(/^[=+\-@\t\r\n]/, "'$&");
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

export const csv = (rows: Cell[][]): Blob =>
  new Blob(
    rows.map((row) => `${row.map(csvCell).join(",")}\n`),
    { type: "text/csv" },
  );

export function download(name: string, contents: Blob): void {
  const link = Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(contents),
    download: name,
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
