"""The checks, one module each. `check` says what they have in common."""

from faultledger.errors import UserError
from faultledger.model.names import nearest
from faultledger.node.checks import amd, filesystems, gpu_count, ipmi, memory, nvidia, pcie, rdma, site
from faultledger.node.checks.check import Check
from faultledger.node.settings import AgentSettings


def built_in(settings: AgentSettings) -> list[Check]:
    return [
        gpu_count.CHECK,
        pcie.CHECK,
        nvidia.check(settings),
        amd.CHECK,
        rdma.CHECK,
        memory.CHECK,
        filesystems.CHECK,
        ipmi.CHECK,
    ]


def background_checks(settings: AgentSettings) -> list[Check]:
    checks = built_in(settings)
    names = [check.name for check in checks]
    for name in settings.skip:
        if name not in names:
            hint = nearest(name, names) or f": the checks are {', '.join(names)}"
            raise UserError(f"`skip` names '{name}', which is not a check{hint}")
    checks += [site.check(command) for command in settings.commands if command.when == "background"]
    return [check for check in checks if check.name not in settings.skip]


def verify_tests(settings: AgentSettings) -> list[Check]:
    """These may load the hardware, so they run only when no job is on the node."""
    return [site.check(command) for command in settings.commands if command.when == "verify"]
