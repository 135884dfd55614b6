import { send } from "../../api/client";
import { useCaller } from "../../api/session";
import type { Workload } from "../../api/types";
import { navigate } from "../../lib/router";
import { isFinished, mayActOn, workloadRoute } from "../../lib/workloads";
import { Button } from "../../ui/controls";
import { confirm, showDialog } from "../../ui/dialogs";
import { Icon } from "../../ui/Icon";
import { toast } from "../../ui/toasts";
import { ResizeDialog } from "./ResizeDialog";

export const isWebAddress = (url: string): boolean => /^https?:\/\//.test(url);

export function Actions({ workload }: { workload: Workload }) {
  const { id, name, state } = workload;
  const mine = mayActOn(workload, useCaller());
  const url = workload.urls.find(isWebAddress);
  const post = (verb: string) => send("POST", `${workloadRoute(workload)}/${verb}`);
  const suspend = () =>
    confirm(
      `Suspend ${name}?`,
      "Suspend it",
      "It stops and frees its resources. When it is resumed, its command starts again.",
      () => post("suspend"),
    );
  const cancel = () =>
    confirm(`Cancel ${name}?`, "Cancel it", "It ends for good. Its logs are kept.", () => post("cancel"));
  const remove = () =>
    confirm(
      `Delete ${name}?`,
      "Delete it",
      "Its logs and charts go with it. Its hours stay in the report.",
      async () => {
        await send("DELETE", workloadRoute(workload));
        toast(`Deleted ${name}.`);
        navigate("/workloads");
      },
    );

  return (
    <>
      {url && (
        <a class="button primary" href={url} target="_blank" rel="noopener noreferrer">
          <Icon name="external" />
          {workload.type === "workspace" ? "Open workspace" : "Open service"}
        </a>
      )}
      {mine && !isFinished(state) && (
        <>
          <Button onClick={() => showDialog(<ResizeDialog workload={workload} />)}>Resize</Button>
          <Button onClick={state === "Suspended" ? () => post("resume") : suspend}>
            {state === "Suspended" ? "Resume" : "Suspend"}
          </Button>
        </>
      )}
      {mine && !workload.task.name && (
        <a class="button" href={`/new?clone=${id}`}>
          Clone
        </a>
      )}
      {mine && (
        <Button onClick={isFinished(state) ? remove : cancel}>
          {isFinished(state) ? "Delete" : "Cancel"}
        </Button>
      )}
    </>
  );
}
