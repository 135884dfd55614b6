import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { navigate } from "../lib/router";
import { Store } from "../lib/store";
import { asProblem, call, token } from "./client";
import type { Caller } from "./types";

export const CallerContext = createContext<Caller>({ user: "", admin: false });
export const useCaller = (): Caller => useContext(CallerContext);

/** Why the latest sign-in link was refused. */
export const linkProblem = new Store<string | null>(null);

/** Trades the code of a sign-in link, if the address has one, for a token. */
export async function followSignInLink(): Promise<void> {
  const code = new URLSearchParams(location.hash.slice(1)).get("signin");
  if (!code) return;
  // The code must reach neither the history nor a link that is shared.
  navigate(location.pathname + location.search, { replace: true });
  try {
    token.set((await call<{ token: string }>("/api/v1/sessions", { method: "POST", body: { code } })).token);
    linkProblem.set(null);
  } catch (error) {
    linkProblem.set(asProblem(error).message);
  }
}

export async function signInWithToken(secret: string): Promise<void> {
  await call("/api/v1/server", { headers: { Authorization: `Bearer ${encodeURI(secret)}` } });
  token.set(secret);
}

export async function signOut(): Promise<void> {
  // This browser forgets the token even if the server cannot be told.
  await call("/api/v1/sessions/current", { method: "DELETE" }).catch(() => undefined);
  linkProblem.set(null);
  token.set(null);
}
