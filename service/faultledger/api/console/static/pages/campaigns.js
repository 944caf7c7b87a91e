// The tests and rollouts that have yet to finish, and how far each has come.

import { read } from "../api.js";
import { useLive } from "../hooks.js";
import { orderButtons } from "../node-parts.js";
import { html } from "../preact.js";
import { badge, banner, bdi, card, count, facts, link, links, list, muted, note, since } from "../ui.js";

export const tab = "Campaigns";

const activeNode = ([node, step]) => [link("node", node), muted(` (${step})`)];

export function campaignCard(campaign) {
  const { name, state, total, passed, to_do, failed, untested } = campaign;
  const orders = { halted: ["resume_campaign", "end_campaign"], running: ["end_campaign"] }[state] ?? [];
  return html`
    <section class="card" key=${`campaign ${name}`}>
      <h2><span>${campaign.kind === "rollout" ? "Rollout" : "Test"} ${bdi(name)}</span>${badge(state)}${campaign.shadow && badge("shadow")}${orderButtons(orders, { name })}</h2>
      ${state === "halted" && banner("isolate", `It has halted: ${campaign.halted_because}. Fix that and resume it, or end it.`)}
      ${facts({
        Task: [bdi(campaign.task), campaign.pairs && muted(" in pairs")],
        Progress: `${count(passed)} of ${count(total)} passed, ${count(to_do)} to do`,
        [`Under way (at most ${count(campaign.max_out)})`]: list(Object.entries(campaign.active), activeNode, 8),
        "Waits for": campaign.lacks_room && "room under the guard's cap",
        ...Object.fromEntries(Object.entries(campaign.unavailable).map(([why, nodes]) => [`Cannot start: ${why}`, links("node", nodes)])),
        Failed: links("node", failed),
        "Failed domains": list(campaign.domains, bdi),
        Untested: links("node", untested),
        "Since (UTC)": since(campaign.since),
        Reason: [campaign.reason, campaign.actor && muted(` (${campaign.actor})`)],
      })}
    </section>`;
}

export function Page() {
  const campaigns = useLive(() => read(["campaigns"]))?.items;
  if (!campaigns) return null;
  const about = campaigns.length ? "Each takes a few nodes at a time, and interrupts no job." : "No test or rollout is under way.";
  return [card(["Campaigns", orderButtons(["test", "rollout"])], note(about)), ...campaigns.map(campaignCard)];
}
