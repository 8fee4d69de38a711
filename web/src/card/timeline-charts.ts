import { seriesColour } from "../charts/colours";
import type { Chart } from "../charts/line-chart";
import {
  BYTES_PER_SECOND,
  CELSIUS,
  JOULES,
  MEBIBYTES,
  type Quantity,
  RATIO,
  SECONDS,
  WATTS,
} from "../charts/quantities";
import type { Trace } from "../charts/traces";
import type { Figure, FunctionFigures, Timeline } from "../model";

interface ChartSpec {
  title: string;
  quantity: Quantity;
  firstColour: number;
  /** Maps each line's name in the timeline to its label. */
  lines: Record<string, string>;
}

const SPECS: ChartSpec[] = [
  {
    title: "Utilisation",
    quantity: RATIO,
    firstColour: 0,
    lines: { utilization: "Utilisation", sm_active: "SMs active" },
  },
  {
    title: "Activity",
    quantity: RATIO,
    firstColour: 2,
    lines: { tensor_active: "Tensor", dram_active: "Memory traffic" },
  },
  { title: "Memory", quantity: MEBIBYTES, firstColour: 3, lines: { memory_mib: "Memory per GPU" } },
  { title: "Power", quantity: WATTS, firstColour: 2, lines: { power_w: "Power per GPU" } },
  { title: "Energy", quantity: JOULES, firstColour: 2, lines: { energy_j: "Cumulative, all GPUs" } },
  { title: "Temperature", quantity: CELSIUS, firstColour: 4, lines: { temperature_c: "Temperature" } },
  { title: "NVLink", quantity: BYTES_PER_SECOND, firstColour: 1, lines: { nvlink_bytes_per_s: "NVLink per GPU" } },
  {
    title: "Node traffic",
    quantity: BYTES_PER_SECOND,
    firstColour: 1,
    lines: { network_bytes_per_s: "Network", io_bytes_per_s: "I/O" },
  },
  { title: "CPU", quantity: RATIO, firstColour: 0, lines: { cpu_busy: "CPUs busy" } },
];

const WAIT_SPEC: ChartSpec = {
  title: "Time inside NCCL",
  quantity: RATIO,
  firstColour: 3,
  lines: { nccl_wait: "Inside NCCL" },
};
const FUNCTIONS = ["AllReduce", "AllGather", "ReduceScatter", "Broadcast", "Reduce", "Send", "Recv", "Other"];

/** Returns a chart for each spec that has at least one measured line. */
export function chartsOf({ lines, step_s: step }: Timeline, memoryTotal: Figure, specs = SPECS): Chart[] {
  return specs
    .map(({ title, quantity, firstColour, lines: wanted }) => ({
      title,
      quantity,
      limit: quantity === MEBIBYTES && memoryTotal ? { name: "capacity", value: memoryTotal } : undefined,
      traces: Object.entries(wanted).flatMap(([key, name], i): Trace[] => {
        const line = lines.find((each) => each.name === key);
        if (!line?.mean.some((value) => value !== null)) return [];
        const band = line.min.length > 0 ? { low: line.min, high: line.max } : undefined;
        const times = line.mean.map((_, index) => index * step);
        return [{ name, colour: seriesColour(firstColour + i), step, times, values: line.mean, band }];
      }),
    }))
    .filter(({ traces }) => traces.length > 0);
}

export const functionColour = (name: string): string => seriesColour(Math.max(0, FUNCTIONS.indexOf(name)));

export function ncclChartsOf(timeline: Timeline, functions: FunctionFigures[]): Chart[] {
  const step = timeline.step_s;
  const byFunction = (title: string, quantity: Quantity, valuesOf: (each: FunctionFigures) => Figure[]): Chart => ({
    title,
    quantity,
    traces: functions
      .map((each) => ({ name: each.function, colour: functionColour(each.function), step, values: valuesOf(each) }))
      .filter(({ values }) => values.some((value) => value !== null))
      .map((trace) => ({ ...trace, times: trace.values.map((_, index) => index * step) })),
  });
  return [
    ...chartsOf(timeline, null, [WAIT_SPEC]),
    byFunction("Latency", SECONDS, (each) => each.latency_s_by_step),
    byFunction("Bus bandwidth", BYTES_PER_SECOND, (each) => each.bus_bytes_per_s_by_step),
  ].filter(({ traces }) => traces.length > 0);
}
