import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import Ajv from "ajv/dist/2020.js";
import { source } from "./paths.js";

const text = readFileSync(source("docs/reference/openapi.json"), "utf8");
export const description = JSON.parse(text);

// Clients must allow new members, but here an undescribed one means that the document is out of date.
const closed = (_, value) =>
  value?.type === "object" && value.properties ? { ...value, additionalProperties: false } : value;
const ajv = new Ajv({
  allowUnionTypes: true,
  keywords: ["components"],
  formats: { "date-time": /^\d{4}-\d\d-\d\dT[\d:.]+Z$/ },
});
ajv.addSchema({ components: JSON.parse(text, closed).components }, "api");

export function assertSchema(reference, body) {
  assert.ok(ajv.validate({ $ref: `api${reference}` }, body), `${reference}: ${JSON.stringify(ajv.errors)}`);
}

/** The described route that a path such as "/nodes/gpu1" belongs to. */
export function routeOf(path) {
  return Object.keys(description.paths).find((route) =>
    new RegExp(`^${route.replace(/\{\w+\}/, "[^/]+")}$`).test(path),
  );
}

const resolved = (item, kind) => (item?.$ref ? description.components[kind][item.$ref.split("/").at(-1)] : item);

/** Holds a request, given from after /api/v1, and its answer against the document. */
export function assertDescribed(method, target, status, body) {
  const [path, query] = target.split("?");
  const operation = description.paths[routeOf(path)]?.[method];
  assert.ok(operation, `${method} ${path} is not described`);
  const parameters = (operation.parameters ?? []).map((parameter) => resolved(parameter, "parameters").name);
  for (const name of new URLSearchParams(query).keys()) assert.ok(parameters.includes(name), `${path} has no ${name}`);
  const response = resolved(operation.responses[status], "responses");
  assert.ok(response, `${status} of ${path} is not described`);
  assertSchema(response.content["application/json"].schema.$ref, body);
}
