import { render } from "preact";

const card = JSON.parse(document.getElementById("card")?.textContent ?? "") as { headline: string };
render(<h1>{card.headline}</h1>, document.body);
