// The entry point of the hub's page.
import { render } from "preact";
import { App } from "./hub/app";

render(<App />, document.body.appendChild(document.createElement("div")));
