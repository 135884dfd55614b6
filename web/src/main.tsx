import { render } from "preact";

render(<h1>gpuslice</h1>, document.body);
