import { useLive } from "../../api/live";
import { useCaller } from "../../api/session";
import type { ConfigRequest } from "../../api/types";
import { Button } from "../../ui/controls";
import { Ago, StateBadge } from "../../ui/figures";
import { Card, Empty, Loaded, Page } from "../../ui/layout";
import { type Column, PagedTable } from "../../ui/Table";
import { Shape } from "./Configs";
import { answer, approve, decline, requestConfig } from "./configDialogs";

const pendingFirst = (a: ConfigRequest, b: ConfigRequest) =>
  Number(b.state === "Pending") - Number(a.state === "Pending") || b.id - a.id;

export function Requests() {
  const { admin, user } = useCaller();
  const requests = useLive<ConfigRequest[]>("/api/v1/config-requests");
  const actions = (request: ConfigRequest) =>
    request.state === "Pending" && (
      <>
        {admin && (
          <Button kind="quiet" label={`Approve ${request.name}`} onClick={() => approve(request)}>
            Approve
          </Button>
        )}
        {admin && (
          <Button kind="quiet" label={`Decline ${request.name}`} onClick={() => decline(request)}>
            Decline
          </Button>
        )}
        {request.user === user && (
          <Button kind="quiet" label={`Withdraw ${request.name}`} onClick={() => answer(request, "withdraw")}>
            Withdraw
          </Button>
        )}
      </>
    );
  const columns: Column<ConfigRequest>[] = [
    {
      title: "Config",
      cell: ({ name, config }) => (
        <>
          <strong>{name}</strong>
          <div class="muted small">
            <Shape {...config} />
          </div>
        </>
      ),
    },
    { title: "State", cell: ({ state }) => <StateBadge state={state} /> },
    {
      title: "From",
      cell: (request) => (
        <>
          {request.user}
          <div class="muted small">
            <Ago time={request.created_at} />
          </div>
        </>
      ),
    },
    { title: "Reason", class: "prose", cell: ({ reason }) => reason },
    {
      title: "Answer",
      class: "prose",
      cell: ({ message, closed_by }) => (
        <>
          {message}
          <div class="muted small">{closed_by}</div>
        </>
      ),
    },
    { title: "", class: "end", cell: actions },
  ];
  return (
    <Page
      title="Requests for configs"
      about="Approving a request makes its config."
      actions={
        <Button kind="primary" icon="plus" onClick={requestConfig}>
          Ask for a config
        </Button>
      }
    >
      <Card flush>
        <Loaded from={requests}>
          {(rows) =>
            rows.length ? (
              <PagedTable
                label="Requests"
                columns={columns}
                rows={rows.toSorted(pendingFirst)}
                keyOf={({ id }) => id}
              />
            ) : (
              <Empty
                icon="inbox"
                title={admin ? "Nobody has asked for a config" : "You have not asked for a config"}
              >
                When no config fits a job, its owner can ask for one here.
              </Empty>
            )
          }
        </Loaded>
      </Card>
    </Page>
  );
}
