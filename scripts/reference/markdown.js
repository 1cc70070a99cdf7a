/** @param {string} text */
export const code = (text) => `\`${text}\``;

/**
 * @param {string[]} header
 * @param {string[][]} rows
 */
export function table(header, rows) {
  if (rows.length === 0) throw new Error(`found nothing for the table of ${header.join(", ")}`);
  const line = (/** @type {string[]} */ cells) => `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
  return [line(header), `|${"---|".repeat(header.length)}`, ...rows.map(line)].join("\n");
}
