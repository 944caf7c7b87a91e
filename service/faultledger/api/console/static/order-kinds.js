// The orders that the console can give: what each does, and what it asks for.

const NODES = { name: "node", label: "Nodes", required: true, placeholder: "gpu-017, or gpu-[051-054]" };
const DEVICE = { name: "device", label: "Device", placeholder: "the whole node", list: "devices" };
const ALL_DEVICES = { ...DEVICE, placeholder: "the node and all its devices" };
const FROM = { name: "from", label: "From (UTC)", placeholder: "now; or YYYY-MM-DD hh:mm" };
const WHERE = [{ ...NODES, required: false }, { name: "rack", label: "Rack" }, { name: "domain", label: "Domain", placeholder: "leaf=leaf10" }];
const SOMEWHERE = [["node", "rack", "domain"], "Give nodes, a rack or a domain."];
const MAX_OUT = { name: "max_out", label: "Nodes out at once", placeholder: "5%, and at least 2" };
const outcome = (choices) => ({ name: "ok", label: "Outcome", required: true, choices: { "": "choose…", ...choices } });
const pattern = (name, label) => ({ name, label, placeholder: "any" });

// The service previews each, and turns its fields into entries. `needs` are fields of which one must be given, and `fixed`
// are added to them. `draft` turns the form's fields into the order's, where they differ.
// An answer to a task has no preview: its `entry` turns the form's fields into the entry's.
export const ORDERS = {
  hold: {
    title: "Hold",
    effect: "Keeps it out of service, with no repair or check, until the hold is lifted or runs out.",
    fields: [
      NODES,
      DEVICE,
      { name: "action", label: "Standing", choices: { cordon: "cordon: no new work", isolate: "isolate: stops its jobs" } },
      { name: "for", label: "For", placeholder: "until lifted; or 4h, 2d" },
      { name: "name", label: "Name of the hold", placeholder: "your own" },
    ],
  },
  release: {
    title: "Release",
    effect: "Says that it is fixed: closes its faults, lifts its quarantines and zeroes its counts. Holds stay.",
    fields: [NODES, ALL_DEVICES, { name: "force", label: "Check", choices: { "": "check it, if it has checks", true: "force: no check (a false alarm)" } }],
  },
  retire: {
    title: "Retire",
    effect: "For a part that was removed or swapped: forgets its faults, holds and history. With checks, a node is checked after a device's retirement, or when it is back after its own.",
    fields: [NODES, { ...DEVICE, placeholder: "the one that was swapped" }],
  },
  silence: {
    title: "Silence",
    effect: "Hides faults that open during it and match every pattern (* is a wildcard). What is already out stays out.",
    needs: [["node", "rack", "device", "code"], "Give at least one pattern. To silence the whole cluster, put * in Nodes."],
    fields: [
      pattern("node", "Nodes"), pattern("rack", "Rack"), pattern("device", "Device"), pattern("code", "Code"),
      { name: "for", label: "For", value: "1h", required: true }, FROM,
    ],
  },
  window: {
    title: "Plan work",
    effect: "Cordons these nodes, with the rack's and the domain's, and bars their repairs. Faults that open once a node's jobs have left are hidden until the end.",
    needs: SOMEWHERE,
    fields: [...WHERE, { name: "for", label: "For", required: true, placeholder: "4h" }, FROM],
  },
  test: {
    title: "Test",
    effect: "Cordons a few nodes at a time, waits for their jobs, runs the task and returns them. One that fails twice needs a person.",
    needs: SOMEWHERE,
    fields: [
      { name: "name", label: "Name", value: "test", required: true }, { name: "task", label: "Task", value: "burn-in", required: true }, ...WHERE,
      { name: "pairs", label: "Nodes run it", choices: { "": "alone", true: "in pairs, as for fabric" } }, MAX_OUT,
    ],
  },
  rollout: {
    title: "Roll out",
    effect: "Cordons one node, waits for its jobs, runs the task and checks it. Once that one is back, it goes on a few at a time.",
    needs: SOMEWHERE,
    fields: [
      { name: "name", label: "Name", value: "rollout", required: true }, { name: "task", label: "Task", required: true, placeholder: "as in the agents' settings" }, ...WHERE,
      { name: "reboot", label: "After the task", choices: { "": "check", true: "reboot, and check" } },
      { name: "driver", label: "Expected driver", placeholder: "any; or 570" }, MAX_OUT,
    ],
    draft: ({ driver, ...rest }) => ({ ...rest, expect: driver && { driver } }),
  },
  end_campaign: { title: "End campaign", effect: "Starts no more nodes, and returns those that have not begun. Those that have are seen through." },
  resume_campaign: { title: "Resume campaign", effect: "Starts nodes again. A node whose rollout failed is not tried again." },
  unhold: { title: "Lift hold", effect: "Lifts this hold. Faults and other holds still count." },
  unsilence: { title: "End silence", effect: "Ends it now. Faults that it hides take effect, unless it discards them." },
  end_window: {
    title: "End window",
    effect: "Ends it now, or calls it off. Nodes with checks are checked, and their events that need no new part are discarded. Other hidden faults take effect.",
  },
  repair_incident: {
    title: "Let repairs go ahead",
    effect: "Each of its nodes gets the reset or reboot that its fault calls for, within the guard's cap.",
    fixed: { type: "incident", action: "repair" },
  },
  close_incident: {
    title: "Close its faults",
    effect: "For when the shared cause is fixed. Nodes with checks are checked, and the others return at once. A silent node stays out until its agent sends heartbeats again.",
    fixed: { type: "incident", action: "close" },
  },
  resume_checks: {
    title: "Trust checks again",
    effect: "The nodes that wait are checked afresh, and a failure counts again.",
  },
  repair: {
    title: "Answer repair",
    effect: "For a repair that you carried out yourself, or that cannot be done.",
    fields: [outcome({ true: "it was done", false: "it failed" })],
    entry: ({ ok, reason, ...rest }) => ({ ...rest, ok: ok === "true", message: reason }),
  },
  check: {
    title: "Answer check",
    effect: "For a check that you ran yourself. A pass returns the node to service.",
    fields: [outcome({ true: "it passed", false: "it failed" })],
    entry: ({ ok, reason, ...rest }) => ({ ...rest, ok: ok === "true", message: reason }),
  },
};
