/** The server's token lasts as long as the tab, and is never part of an address. */

const STORED_AS = "puppi.token";
let refused = false;

export function token(): string | null {
  return sessionStorage.getItem(STORED_AS);
}

export function offerToken(text: string): void {
  sessionStorage.setItem(STORED_AS, text);
  refused = false;
}

/** A late answer to a request that carried an earlier token says nothing about this one. */
export function noteRefusal(sent: string | null): void {
  if (sent === token()) refused = true;
}

export function needsToken(): boolean {
  return refused;
}
