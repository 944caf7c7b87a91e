// What a node's tasks and checks measured, beside like nodes and its own past.

import { readOrNull } from "./api.js";
import { useLive } from "./hooks.js";
import { bdi, card, decisionLink, muted, note, plural, table, time } from "./ui.js";

const number = (value) => String(Number(value.toPrecision(4)));

function beside(value, median, of) {
  if (median === null) return null;
  const percent = median ? Math.round((100 * (value - median)) / Math.abs(median)) : null;
  return [percent !== null && `${percent > 0 ? "+" : ""}${percent}% `, muted(`(median ${number(median)}, of ${of})`)];
}

const COLUMNS = {
  Task: (row) => bdi(row.task ?? "check"),
  Figure: (row) => bdi(row.figure),
  Latest: (row) => number(row.latest.value),
  "Against like nodes": (row) => beside(row.latest.value, row.peer_median, plural(row.peers, "node")),
  "Against its past": (row) => beside(row.latest.value, row.earlier_median, plural(row.earlier.length, "run")),
  "Measured (UTC)": (row) => [time(row.latest.time), " ", decisionLink(row.latest.decision)],
};

/** They are read again only when `version` changes. */
export function Figures({ name, version }) {
  const load = async (previous) => (previous?.version === version ? previous : { version, ...(await readOrNull(["nodes", name, "figures"])) });
  const items = useLive(load, version)?.items ?? [];
  const rows = items.map((item, index) => ({ ...item, figure: item.name, position: index }));
  return rows.length > 0 && card("Figures", table(COLUMNS, rows), note("These are rates: more is better."));
}
