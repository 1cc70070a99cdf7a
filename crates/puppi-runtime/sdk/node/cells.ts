// Rows in columns, as they cross to and from the engine. For each column in turn, a frame's body has:
// a float for each row (if it has numbers), a 32-bit length for each row (if it has text), a tag for
// each row, the text as UTF-8, and padding to a multiple of 8 bytes.

export const NULL = 0;
export const NUMBER = 1;
export const STRING = 2;
export const BOOLEAN = 3;
export const DATE = 4;
export const BIGINT = 5;
export const JSON_TEXT = 6;
export const BINARY = 7;

export interface ColumnLayout {
  readonly name: string;
  readonly numbers: boolean;
  /** The bytes of text, or null for a column with no lengths. */
  readonly text: number | null;
}

export function padding(bytes: number): number {
  return -bytes & 7;
}

/** Code is generated for rows of up to this many columns; a longer function would not be optimised. */
export const SPECIALISED_COLUMNS = 128;
