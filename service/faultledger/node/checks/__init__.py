"""The health checks, one module each. `check` says what they have in common."""

from faultledger.errors import UserError
from faultledger.model.names import nearest
from faultledger.node.checks import amd, ascend, dcgm, filesystems, gpu_count, ipmi, memory, nvidia, pcie, rdma, site
from faultledger.node.checks.check import HealthCheck
from faultledger.node.settings import AgentSettings


def built_in(settings: AgentSettings) -> list[HealthCheck]:
    return [
        gpu_count.CHECK,
        pcie.CHECK,
        nvidia.check(settings),
        amd.CHECK,
        ascend.check(settings),
        ascend.ports.CHECK,
        rdma.CHECK,
        memory.CHECK,
        filesystems.CHECK,
        ipmi.CHECK,
    ]


def background_checks(settings: AgentSettings) -> list[HealthCheck]:
    checks = built_in(settings)
    names = [check.name for check in checks]
    names.append(dcgm.DEFAULT.name)
    for name in settings.skip:
        if name not in names:
            raise UserError(
                f"`skip` names '{name}', which is not a check{nearest(name, names)}: use {', '.join(names)}"
            )
    checks += [site.check(command) for command in settings.commands if command.when == "background"]
    return [check for check in checks if check.name not in settings.skip]


def verify_tests(settings: AgentSettings) -> list[HealthCheck]:
    """The site's. These may load the hardware, so they run only when no job is on the node."""
    return [site.check(command) for command in settings.commands if command.when == "verify"]


def default_test(settings: AgentSettings) -> HealthCheck | None:
    """None where the site has said how DCGM is to run, or that it is not to."""
    has_its_own = any(
        command.when == "verify" and (command.kind == "dcgm" or command.words[0].endswith("dcgmi"))
        for command in settings.commands
    )
    return None if has_its_own or dcgm.DEFAULT.name in settings.skip else site.check(dcgm.DEFAULT, is_default=True)
