"""An operator follows a fault from the kernel's log to the node's return, with a real agent, `apply` and Slurm."""

from playwright.sync_api import expect

from tests.console.steps import card, give_order, go_to
from tests.node.agents import AgentNode, xid
from tests.schedulers.slurmd_site import slurmd_site
from tests.support import eventually

NODE = "gpu-0001"


def test_from_an_xid_under_a_job_to_an_escalation_and_back_to_service(cluster, spawn, sign_in, tmp_path, request):
    with slurmd_site([NODE], cluster) as slurm:
        token = cluster.service.new_token("scheduler", cluster.name)
        spawn(cluster, "apply", "slurm", "--interval", "1s", env={**slurm.env, "FAULTLEDGER_TOKEN": token})
        agent = AgentNode(cluster, tmp_path / NODE, NODE, may=("reboot",))
        request.addfinalizer(agent.kill)
        agent.start()
        job = slurm.submit("sleep 600")
        page = sign_in(cluster, "attention")
        eventually(lambda: cluster.get("/status")["fleet"]["components"] and cluster.get(f"/nodes/{NODE}")["checks"])
        eventually(lambda: cluster.get("/jobs")["items"])
        expect(page.get_by_text("Nothing needs a person")).to_be_visible()

        (agent.root / "reboot.refuses").write_text("the BMC is locked")
        agent.kernel_says(xid(79))
        tasks = card(page, "Repairs and checks")
        expect(tasks).to_contain_text(f"waits for jobs to leave: slurm-{job}")
        eventually(lambda: "xid-79" in slurm.out()[NODE])
        slurm.cancel(job)

        escalations = card(page, "Escalations")
        expect(escalations).to_contain_text("It began withxid-79")
        expect(escalations.locator(".tried li").last).to_contain_text("reboot: failed")
        expect(escalations.locator(".tried li").last).to_contain_text("the BMC is locked")
        give_order(page, "Release", "power-cycled by hand", escalations)

        expect(page.get_by_text("Nothing needs a person")).to_be_visible()
        go_to(page, f"node/{NODE}")
        expect(page.get_by_role("heading", level=1)).to_contain_text("in service")
        for words in ("The node came back after", "reported that the check passed", "power-cycled by hand"):
            expect(card(page, "Timeline")).to_contain_text(words)
        expect(card(page, "Jobs that ran here")).to_contain_text(f"slurm-{job}")
        eventually(lambda: slurm.state(NODE) == {"IDLE"})
