import { render } from "preact";

render(<a href="api/v1/openapi.json">The hub's API</a>, document.body);
