import { useEffect } from "preact/hooks";
import { fullName, useCatalog } from "../../api/catalog";
import type { Config } from "../../api/types";
import { count } from "../../lib/format";
import { resourceSummary } from "../../lib/workloads";
import { Field, Tiles } from "../../ui/fields";
import { useFormContext } from "../../ui/form";
import { Empty, Loaded } from "../../ui/layout";

const MOST_TILES = 12;

const optionsOf = (config?: Config): [string, string][] =>
  (config?.training_options ?? [])
    .filter((option) => option.runnable)
    .map(({ training_type, finetuning_type, num_gpus }) => [
      `${training_type}/${finetuning_type}`,
      `${training_type}/${finetuning_type}, on ${count(num_gpus, "GPU")}`,
    ]);

const about = (config: Config) =>
  config.training_options?.length
    ? count(optionsOf(config).length, "training option")
    : resourceSummary(config.resources);

function Offer({ configs }: { configs: Config[] }) {
  const { values, change } = useFormContext();
  const chosen = configs.find((config) => fullName(config) === values.config) ?? configs[0];
  const options = optionsOf(chosen);
  const name = chosen && fullName(chosen);
  const option = (options.find(([key]) => key === values.config_option) ?? options[0])?.[0] ?? "";
  useEffect(
    () => change({ config: name, config_option: option }),
    [name, option, values.config, values.config_option],
  );

  if (!chosen) {
    return (
      <Empty icon="sliders" title="No config can run here">
        <a href="/requests">Ask for one</a>
      </Empty>
    );
  }
  return (
    <>
      {configs.length > MOST_TILES ? (
        <Field
          name="config"
          label="Config"
          choices={configs.map((config) => [fullName(config), `${fullName(config)}: ${about(config)}`])}
        />
      ) : (
        <Tiles
          name="config"
          label="Config"
          tiles={configs.map((config) => ({
            value: fullName(config),
            title: fullName(config),
            about: about(config),
          }))}
        />
      )}
      {options.length > 0 && <Field name="config_option" label="Training option" choices={options} />}
      <p class="muted small">
        Does none of them fit? <a href="/requests">Ask for another</a>.
      </p>
    </>
  );
}

export const ConfigChoice = () => (
  <Loaded from={useCatalog("configs")}>
    {(configs) => <Offer configs={configs.filter((config) => config.runnable)} />}
  </Loaded>
);
