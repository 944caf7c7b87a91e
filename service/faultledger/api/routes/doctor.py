"""What is missing from a cluster's set-up."""

import asyncio
from datetime import timedelta

from litestar import get

from faultledger.api.auth.access import READ
from faultledger.api.contract.parameters import CLUSTER, AnyRequest, ClusterName, ServiceArg, raw_headers
from faultledger.api.doctor.findings import Examination, listed_nodes
from faultledger.api.heartbeats.listener import BEATS_PER_LIMIT
from faultledger.api.reads.status import whole_status
from faultledger.model.answers import DoctorView
from faultledger.store.admin.clusters import read_status
from faultledger.store.admin.enrolment import contested_nodes
from faultledger.store.admin.setup import read_setup
from faultledger.store.heartbeat.heartbeats import refused_agents


@get(CLUSTER + "/doctor", opt=READ, tags=["Monitoring"], summary="Say what is broken, unsafe or missing")
async def get_doctor(request: AnyRequest, service: ServiceArg, cluster: ClusterName) -> DoctorView:
    """Each finding that is not `ok` has the command to type `next`. They are in the order in which to fix them."""
    folding, fleet = await service.read(read_status, cluster), await service.fleet(cluster)
    refused, contested = await service.read(refused_agents), await service.read(contested_nodes)
    status = whole_status(folding, fleet, refused.get(cluster), contested.get(cluster))
    stored = await service.read(read_setup, cluster, timedelta(seconds=service.listener.interval * BEATS_PER_LIMIT))
    nodes = await service.survey(cluster, lambda state: listed_nodes(state, stored.agents)) if fleet else None
    is_behind_tls = raw_headers(request).get(b"x-forwarded-proto") == b"https"
    findings = Examination(status, stored, nodes, service.deployment, is_behind_tls).findings()
    return DoctorView(cluster, await asyncio.to_thread(list, findings))


ROUTES = [get_doctor]
