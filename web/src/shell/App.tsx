import { useEffect, useErrorBoundary, useRef } from "preact/hooks";
import { away, token } from "../api/client";
import { useChanges, useLive } from "../api/live";
import { CallerContext } from "../api/session";
import type { Server } from "../api/types";
import { usePath } from "../lib/router";
import { useStore } from "../lib/store";
import { DialogHost } from "../ui/dialogs";
import { Icon } from "../ui/Icon";
import { Loaded, Notice, type Parent } from "../ui/layout";
import { Toasts } from "../ui/toasts";
import { pageAt } from "./routes";
import { Sidebar } from "./Sidebar";
import { SignIn } from "./SignIn";

export function App() {
  const secret = useStore(token);
  // The key forgets what the previous user was shown.
  return secret ? <Dashboard key={secret} /> : <SignIn />;
}

const Banners = ({ simulated }: { simulated?: boolean }) => (
  <>
    {useStore(away) && (
      <div class="banner bad" role="alert">
        <Icon name="warning" />
        <span>
          <strong>The server is away.</strong> Running jobs carry on, and this page shows what it last knew.
          It reconnects by itself; if the server has stopped, run <code>gpuslice ui</code>.
        </span>
      </div>
    )}
    {simulated && (
      <div class="banner warning">
        <Icon name="info" />
        <span>
          <strong>These GPUs are simulated.</strong> No figure here comes from a real card.
        </span>
      </div>
    )}
  </>
);

/** A fault in one page leaves the others within reach. */
function Contained({ children }: Parent) {
  const [error] = useErrorBoundary(reportError);
  return error ? <Notice tone="bad">This page could not be drawn: {String(error)}</Notice> : children;
}

function Dashboard() {
  useChanges();
  const server = useLive<Server>("/api/v1/server", { restMs: 5000 });
  const path = usePath();
  const main = useRef<HTMLElement>(null);
  const { key, page } = pageAt(path);
  const previous = useRef(key);

  useEffect(() => {
    if (previous.current === key) return;
    previous.current = key;
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [key]);

  return (
    <div class="app">
      <a class="skip button" href="#main">
        Skip to the content
      </a>
      <Sidebar server={server.data} />
      <main id="main" ref={main} tabIndex={-1}>
        <Banners simulated={server.data?.simulated} />
        <div class="page stack">
          <Loaded from={server}>
            {({ caller }) => (
              <CallerContext.Provider value={caller}>
                <Contained key={key}>{page}</Contained>
                <DialogHost />
              </CallerContext.Provider>
            )}
          </Loaded>
        </div>
        <Toasts />
      </main>
    </div>
  );
}
