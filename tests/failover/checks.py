import itertools

from tests.support import eventually

_NUMBERS = itertools.count(1)


def decides(cluster):
    """A new fault is taken, and the stream on the present master then holds every decision."""
    node = f"node-{next(_NUMBERS)}"
    report = {"id": node, "node": node, "code": "probe", "level": "SubHealthFault"}
    eventually(lambda: cluster.post(report, wait=None))
    eventually(lambda: node in [each.get("node") for each in cluster.stream()])
    eventually(lambda: cluster.stream() == cluster.decisions())


def is_well(cluster):
    eventually(lambda: cluster.service.http.get("/readyz").status_code == 200)
    eventually(lambda: cluster.get("/status")["problem"] is None)


def names_the_cause(cluster, words):
    def in_readyz():
        answer = cluster.service.http.get("/readyz")
        if answer.status_code == 503 and words in answer.json()["detail"]:
            [problem] = answer.json()["problems"]
            return problem["kind"] == "postgres" and words in problem["detail"]
        return False

    eventually(in_readyz)
    eventually(lambda: words in (cluster.get("/status")["problem"] or ""))


def celery_listens(stack):
    """The sweep would hide a worker whose Celery never found the new master."""
    with stack.redis_client() as client:
        eventually(lambda: sum(each["cmd"] == "brpop" for each in client.client_list()) == len(stack.workers))
