import { entryRoute, fullName, useCatalog, withNamespace } from "../../api/catalog";
import { send } from "../../api/client";
import { useCaller } from "../../api/session";
import type { Target } from "../../api/types";
import { edited, type FieldSpec, type Values, valuesOf } from "../../lib/fields";
import { Button, QueryText } from "../../ui/controls";
import { FormDialog, showDialog } from "../../ui/dialogs";
import { Fields } from "../../ui/fields";
import { Badge } from "../../ui/figures";
import { Card, Empty, Loaded, Page } from "../../ui/layout";
import { type Column, PagedTable } from "../../ui/Table";
import { announce } from "../../ui/toasts";
import { Described, useMatching } from "./Configs";
import { deleteEntry } from "./configDialogs";

const NAME: FieldSpec = { name: "name", label: "Name", hint: "Such as meta/llama-8b" };
const FIELDS: FieldSpec[] = [
  { name: "description", label: "Description" },
  { name: "num_parameters", label: "Parameters", hint: "Such as 8e9" },
  {
    name: "precision",
    label: "Precision",
    choices: ["bf16", "bf16-mixed", "fp16", "fp32", "fp8-mixed", "int8"],
  },
  { name: "model_uri", label: "Source", hint: "Such as hf://ORG/MODEL" },
  { name: "enabled", kind: "switch", label: "New jobs may use it" },
];

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** Without a target, it makes one. */
function editTarget(target?: Target): void {
  const fields = target ? FIELDS : [NAME, ...FIELDS];
  const initial = valuesOf(fields, target ?? { precision: "bf16", enabled: true });
  const submit = async (values: Values) => {
    const route = target ? entryRoute("targets", target) : "/v1/customization/targets";
    const change = withNamespace(edited(fields, values, target ? initial : { enabled: "on" }));
    announce(`Saved ${target?.name ?? values.name}.`, await send(target ? "PATCH" : "POST", route, change));
  };
  showDialog(
    <FormDialog
      title={target ? `Edit ${fullName(target)}` : "New target"}
      action="Save"
      initial={initial}
      onSubmit={submit}
    >
      <Fields fields={fields} />
    </FormDialog>,
  );
}

export function Targets() {
  const { admin } = useCaller();
  const targets = useCatalog("targets");
  const matching = useMatching<Target>();
  const columns: (Column<Target> | false)[] = [
    { title: "Target", class: "prose", cell: Described },
    { title: "Parameters", class: "end", cell: (target) => compact.format(target.num_parameters) },
    { title: "Precision", class: "wide", cell: (target) => target.precision },
    { title: "Source", class: "prose wide", cell: (target) => <code>{target.model_uri}</code> },
    {
      title: "State",
      cell: ({ enabled }) => (
        <Badge tone={enabled ? "good" : "neutral"}>{enabled ? "Enabled" : "Disabled"}</Badge>
      ),
    },
    admin && {
      title: "",
      class: "end",
      cell: (target) => (
        <>
          <Button kind="quiet" label={`Edit ${target.name}`} onClick={() => editTarget(target)}>
            Edit
          </Button>
          <Button kind="quiet" label={`Delete ${target.name}`} onClick={() => deleteEntry("targets", target)}>
            Delete
          </Button>
        </>
      ),
    },
  ];
  return (
    <Page
      title="Targets"
      about="The models that configs can fine-tune."
      actions={
        admin && (
          <Button kind="primary" icon="plus" onClick={() => editTarget()}>
            New target
          </Button>
        )
      }
    >
      <Card flush actions={targets.data?.length ? <QueryText label="Search targets" /> : null}>
        <Loaded from={targets}>
          {(all) =>
            matching(all).length ? (
              <PagedTable label="Targets" columns={columns} rows={matching(all)} keyOf={fullName} />
            ) : (
              <Empty icon="target" title={all.length ? "No target matches" : "There are no targets yet"}>
                {!all.length &&
                  "Only fine-tuning jobs need one. It names a model, with its size and precision."}
              </Empty>
            )
          }
        </Loaded>
      </Card>
    </Page>
  );
}
