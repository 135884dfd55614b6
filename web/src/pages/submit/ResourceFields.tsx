import type { Gpu, Resources } from "../../api/types";
import type { Values } from "../../lib/fields";
import { MIB, mib, number, percent } from "../../lib/format";
import { bytesText, coresText, parseBytes, parsePortion } from "../../lib/quantity";
import { Button, type Choice } from "../../ui/controls";
import { Field, Fields, type Tile, Tiles } from "../../ui/fields";
import { Meter } from "../../ui/figures";
import { useFormContext } from "../../ui/form";
import { ConfigChoice } from "./ConfigChoice";
import { isModel } from "./cards";
import { COUNT, HOST, MODEL, PORTION, PORTION_LIMIT, PROFILE, SIZE, SIZE_LIMIT } from "./resources";

const PRESETS = ["0.1", "0.25", "0.5", "0.75"];
const LIMIT_HINT = "Optional. It borrows up to this";

/** The request and the limit in MiB of this card, rounded as the server rounds them. */
function sliceOf(values: Values, card: Gpu): [number | null, number | null] {
  const portion = (text = "") => {
    const thousandths = parsePortion(text);
    return thousandths && Math.floor((thousandths * card.usable_mib) / 1000);
  };
  const size = (text = "") => {
    const bytes = parseBytes(text);
    return bytes && Math.ceil(bytes / MIB);
  };
  switch (values["resources.gpu"]) {
    case "portion":
      return [portion(values[PORTION.name]), portion(values[PORTION_LIMIT.name])];
    case "memory":
      return [size(values[SIZE.name]), size(values[SIZE_LIMIT.name])];
    case "mig":
      return [
        card.partitions?.profiles.find(({ name }) => name === values[PROFILE.name])?.memory_mib ?? null,
        null,
      ];
    default:
      return [card.usable_mib, null];
  }
}

function Slice({ card }: { card: Gpu }) {
  const [request, limit] = sliceOf(useFormContext().values, card);
  if (!request) return null;
  const fits = request <= card.usable_mib || card.mig;
  return (
    <Meter part={Math.min(request, card.usable_mib)} whole={card.usable_mib} tone={fits ? "info" : "bad"}>
      <div class="row between">
        <span>
          <strong>{mib(request)}</strong>
          {limit && limit > request ? `, up to ${mib(limit)},` : ""} of each {card.model}
        </span>
        <span class="muted">
          {fits
            ? `${number(request)} MiB · ${percent((100 * request) / card.usable_mib)}`
            : `It has only ${mib(card.usable_mib)}`}
        </span>
      </div>
    </Meter>
  );
}

/** A value that the cluster does not offer stays in the list, so that the form shows what it will send. */
const including = (choices: [string, string][], value?: string): Choice[] =>
  value && !choices.some(([known]) => known === value) ? [...choices, value] : choices;

const profilesOf = (cards: Gpu[]): [string, string][] =>
  [...new Set(cards.flatMap((card) => card.partitions?.profiles.map(({ name }) => name) ?? []))].map(
    (name) => [name, name],
  );

function GpuFields({ cards }: { cards: Gpu[] }) {
  const { values, change } = useFormContext();
  const kind = values["resources.gpu"];
  const suited = cards.filter((card) => card.mig === (kind === "mig"));
  const chosen = suited.filter((card) => isModel(card, values[MODEL.name]));
  const models = suited.map((card): [string, string] => [
    card.model,
    `${card.model} (${mib(card.usable_mib)})`,
  ]);
  return (
    <>
      <div class="fields">
        {kind === "portion" && (
          <Field {...PORTION} hint="Or any other, such as 0.3 or 30%">
            {PRESETS.map((preset) => (
              <Button
                key={preset}
                pressed={parsePortion(values[PORTION.name] ?? "") === parsePortion(preset)}
                onClick={() => change({ [PORTION.name]: preset })}
              >
                {preset}
              </Button>
            ))}
          </Field>
        )}
        {kind === "portion" && <Field {...PORTION_LIMIT} hint={LIMIT_HINT} />}
        {kind === "memory" && <Field {...SIZE} hint="8Gi, 500Mi" />}
        {kind === "memory" && <Field {...SIZE_LIMIT} hint={LIMIT_HINT} />}
        {kind === "mig" && (
          <Field {...PROFILE} choices={including(profilesOf(chosen), values[PROFILE.name])} />
        )}
        <Field {...MODEL} choices={including([["", "Any"], ...models], values[MODEL.name])} />
        <Field {...COUNT} hint={kind === "whole" ? "" : "It gets that much of each"} />
      </div>
      <output class="slices" aria-label="GPU memory that it gets">
        {chosen.map((card) => (
          <Slice key={card.model} card={card} />
        ))}
      </output>
    </>
  );
}

interface ResourceProps {
  cards: Gpu[];
  /** Whether a config may stand in for the rest. */
  configs?: boolean;
  /** What the server would fill in. */
  defaults?: Resources;
}

export function ResourceFields({ cards, configs, defaults }: ResourceProps) {
  const { values, change } = useFormContext();
  const kind = values["resources.gpu"];
  const [firstProfile] = profilesOf(cards);
  const tiles: Tile[] = [
    { value: "whole", title: "Whole GPU", about: "One card, or more" },
    { value: "portion", title: "GPU portion", about: "A part of a card" },
    { value: "memory", title: "GPU memory", about: "A size, on any card" },
    {
      value: "mig",
      title: "MIG",
      about: firstProfile ? "A hardware partition" : "No card is in MIG mode",
      disabled: !firstProfile,
    },
    { value: "none", title: "No GPU", about: "CPU and memory only" },
    ...(configs ? [{ value: "config", title: "Config", about: "A ready-made size" }] : []),
  ];
  const choose = (chosen: string) =>
    change({
      "resources.gpu": chosen,
      [PROFILE.name]: values[PROFILE.name] || firstProfile?.[0],
      ...((chosen === "mig") !== (kind === "mig") ? { [MODEL.name]: "" } : {}),
    });
  const automatic: Values = {
    "resources.cpu.request": coresText(defaults?.cpu?.request_millis),
    "resources.memory.request": bytesText(defaults?.memory?.request_bytes),
  };
  const host = HOST.map((field) => ({
    ...field,
    placeholder: field.placeholder ?? `Automatic${automatic[field.name] ? `: ${automatic[field.name]}` : ""}`,
  }));
  return (
    <>
      <Tiles name="resources.gpu" label="Resource type" tiles={tiles} onChoose={choose} />
      {kind === "config" ? <ConfigChoice /> : kind !== "none" && <GpuFields cards={cards} />}
      {kind !== "config" && <Fields fields={host} />}
    </>
  );
}
