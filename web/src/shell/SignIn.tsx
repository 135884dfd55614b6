import { asProblem } from "../api/client";
import { linkProblem, signInWithToken } from "../api/session";
import { sentence } from "../lib/format";
import { useStore } from "../lib/store";
import { CommandLine } from "../ui/controls";
import { Field } from "../ui/fields";
import { FormContext, useForm } from "../ui/form";
import { Card, Notice, Page } from "../ui/layout";
import { Brand } from "./Sidebar";

export function SignIn() {
  const form = useForm({});
  const problem = useStore(linkProblem);
  const submit = (event: Event) => {
    event.preventDefault();
    signInWithToken(form.values.token?.trim() ?? "").catch((error) =>
      form.blame(Object.assign(asProblem(error), { field: "token" })),
    );
  };
  return (
    <main class="sign-in stack">
      <Brand />
      <Card>
        <Page title="Sign in" about="This command opens the dashboard signed in, or prints a link that does.">
          {problem && <Notice tone="bad">{sentence(problem)}</Notice>}
          <CommandLine text="gpuslice ui" />
          <form class="stack" onSubmit={submit}>
            <FormContext.Provider value={form}>
              <Field secret name="token" label="Or use a token" hint="From gpuslice token create" />
            </FormContext.Provider>
            <button type="submit" class="button primary">
              Sign in
            </button>
          </form>
        </Page>
      </Card>
    </main>
  );
}
