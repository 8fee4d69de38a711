// Finds the node and the GPU that a part of a diagnosis is about.
import type { Diagnosis } from "../model";
import type { Place } from "../ui/links";

export function culpritPlace({ culprits: [first] }: Diagnosis): Place {
  return { node: first?.node, gpu: first?.gpu?.index };
}

/** An event's subject is "rank 37", "gpu5 GPU 3", a node, or something that has no chart of its own. */
export function subjectPlace(subject: string, nodes: string[], diagnosis: Diagnosis): Place {
  const gpu = /\bGPU (\d+)/.exec(subject)?.[1];
  const node = subject.split(/[\s(),]+/).find((word) => nodes.includes(word));
  if (node) return { node, gpu: gpu === undefined ? null : Number(gpu) };
  const rank = Number(/^rank (\d+)/.exec(subject)?.[1]);
  const culprit = diagnosis.culprits.find((each) => each.rank === rank);
  if (culprit) return { node: culprit.node, gpu: culprit.gpu?.index };
  return diagnosis.waits.rows.find((each) => each.rank === rank) ?? {};
}
