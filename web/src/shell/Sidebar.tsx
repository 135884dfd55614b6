import { useState } from "preact/hooks";
import { useLive } from "../api/live";
import { signOut } from "../api/session";
import type { ConfigRequest, Server } from "../api/types";
import { usePath } from "../lib/router";
import { toggleTheme, useTheme } from "../lib/theme";
import { Button } from "../ui/controls";
import { Badge } from "../ui/figures";
import { Icon } from "../ui/Icon";
import { ADMIN, type Section, WORK } from "./routes";

export const Brand = () => (
  <span class="brand">
    <img src="/icon.svg" alt="" width="26" height="26" />
    gpuslice
  </span>
);

export function Sidebar({ server }: { server?: Server }) {
  const path = usePath();
  const dark = useTheme() === "dark";
  const [open, setOpen] = useState(false);
  const pending = useLive<ConfigRequest[]>("/api/v1/config-requests?pending=true", { restMs: 2000 }).data
    ?.length;
  const link = (section: Section) => (
    <a
      key={section.path}
      href={section.path}
      aria-current={`${path}/`.startsWith(`${section.path}/`) ? "page" : undefined}
      onClick={() => setOpen(false)}
    >
      <Icon name={section.icon} />
      {section.name}
      {section.path === "/requests" && pending ? <Badge tone="warning">{pending}</Badge> : null}
    </a>
  );
  return (
    <header class={open ? "sidebar open" : "sidebar"}>
      <div class="row between">
        <Brand />
        <button
          type="button"
          class="button quiet menu"
          aria-label="Menu"
          aria-expanded={open}
          onClick={() => setOpen(!open)}
        >
          <Icon name={open ? "close" : "menu"} />
        </button>
      </div>
      <nav aria-label="Sections">
        {WORK.map(link)}
        <span class="group">{server?.caller.admin === false ? "Cluster" : "Admin"}</span>
        {ADMIN.map(link)}
      </nav>
      <div class="account">
        <div>
          <strong>{server?.caller.user}</strong>
          <div class="muted small">
            {server && `${server.caller.admin ? "Admin" : "User"} · v${server.version}`}
          </div>
        </div>
        <Button
          kind="quiet"
          icon={dark ? "sun" : "moon"}
          label={dark ? "Light theme" : "Dark theme"}
          onClick={toggleTheme}
        />
        <Button kind="quiet" icon="leave" label="Sign out" onClick={signOut} />
      </div>
    </header>
  );
}
