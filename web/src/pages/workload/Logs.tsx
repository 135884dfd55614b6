import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { asProblem, open, pause, readText } from "../../api/client";
import { type Live, useWhileVisible } from "../../api/live";
import type { Workload } from "../../api/types";
import { download } from "../../lib/files";
import { number } from "../../lib/format";
import { useQuery } from "../../lib/router";
import { MAX_LINES, Scrollback } from "../../lib/scrollback";
import { workloadRoute } from "../../lib/workloads";
import { Button, QueryText } from "../../ui/controls";
import { Card, Empty, Loaded } from "../../ui/layout";
import { AttemptSelect, useAttempt } from "./AttemptSelect";

const DRAW_EVERY_MS = 150;
const RECONNECT_MS = 1500;
const NEAR_THE_END_PX = 24;

/** The end of a log. After a break it is read again from there, which needs no offsets. */
function useLog(route: string | null, follow: boolean): Live<string[]> {
  const [log, setLog] = useState<Live<string[]>>({});
  useWhileVisible(
    async (signal) => {
      while (route && !signal.aborted) {
        const scrollback = new Scrollback();
        let timer: number | undefined;
        const draw = () => {
          timer = undefined;
          if (!signal.aborted) setLog({ data: scrollback.lines() });
        };
        try {
          const response = await open(`${route}&tail=${MAX_LINES}&follow=${follow}`, { signal });
          timer = setTimeout(draw, DRAW_EVERY_MS);
          await readText(response, (text) => {
            scrollback.write(text);
            if (timer === undefined) timer = setTimeout(draw, DRAW_EVERY_MS);
          });
          if (!follow) return draw();
        } catch (error) {
          const problem = asProblem(error);
          if (!signal.aborted) setLog((old) => (problem.status ? { problem } : { ...old, problem }));
          if (problem.status === 403 || problem.status === 404) return;
        }
        await pause(RECONNECT_MS, signal);
      }
    },
    [route, follow],
  );
  return route ? log : { data: [] };
}

/** Stays at the end as text arrives, unless the reader has scrolled away from it. */
function Output({ text, wrap }: { text: string; wrap: boolean }) {
  const box = useRef<HTMLPreElement>(null);
  // While the reader is elsewhere the text is held still, or old lines would drop out from under them.
  const [held, setHeld] = useState<string | null>(null);
  useLayoutEffect(() => {
    if (held === null && box.current) box.current.scrollTop = box.current.scrollHeight;
  }, [text, wrap, held]);
  const onScroll = ({
    currentTarget: { scrollHeight, scrollTop, clientHeight },
  }: {
    currentTarget: HTMLElement;
  }) => setHeld((old) => (scrollHeight - scrollTop - clientHeight < NEAR_THE_END_PX ? null : (old ?? text)));
  return (
    <div class="log">
      <pre
        ref={box}
        class={wrap ? "wrap" : ""}
        role="log"
        aria-live="off"
        aria-label="Output"
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
        tabIndex={0}
        onScroll={onScroll}
      >
        {held ?? text}
      </pre>
      {held !== null && (
        <Button kind="primary" icon="down" onClick={() => setHeld(null)}>
          Go to the end
        </Button>
      )}
    </div>
  );
}

export function Logs({ workload }: { workload: Workload }) {
  const attempt = useAttempt(workload);
  const wanted = useQuery().q?.toLowerCase() ?? "";
  const [wrap, setWrap] = useState(true);
  const route = attempt ? `${workloadRoute(workload)}/logs?attempt=${attempt}` : null;
  const running = workload.attempts.some(({ number, ended_at }) => number === attempt && !ended_at);
  const log = useLog(route, running);
  const save = async () => route && download(`${workload.name}.log`, await (await open(route)).blob());
  const actions = (
    <>
      <QueryText label="Filter lines" />
      <AttemptSelect workload={workload} />
      <Button pressed={wrap} onClick={() => setWrap(!wrap)}>
        Wrap
      </Button>
      <Button icon="download" onClick={save}>
        Download
      </Button>
    </>
  );
  return (
    <Card
      flush
      title={(log.data?.length ?? 0) >= MAX_LINES ? `The last ${number(MAX_LINES)} lines` : "Logs"}
      actions={route && actions}
    >
      <Loaded from={log}>
        {(lines) => {
          const shown = wanted ? lines.filter((line) => line.toLowerCase().includes(wanted)) : lines;
          if (shown.length)
            return <Output key={`${attempt} ${wanted}`} text={shown.join("\n")} wrap={wrap} />;
          if (lines.length) return <Empty icon="search" title="No line matches" />;
          return (
            <Empty
              icon="list"
              title={
                !attempt
                  ? "It has not started yet"
                  : running
                    ? "It has printed nothing yet"
                    : "It printed nothing"
              }
            />
          );
        }}
      </Loaded>
    </Card>
  );
}
