import { render } from "preact";
import { followSignInLink } from "./api/session";
import { App } from "./shell/App";

// A link that is pasted into an open tab changes only the fragment, and loads nothing.
addEventListener("hashchange", followSignInLink);
followSignInLink().then(() => render(<App />, document.body));
