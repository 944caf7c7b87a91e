"""Steers Schemathesis to things that exist, and keeps it from waiting."""

import schemathesis

schemathesis.serializer.alias("application/x-ndjson", "text/plain")


@schemathesis.hook
def before_call(context, case, kwargs):
    query = case.query if isinstance(case.query, dict) else {}
    try:
        if float(query["wait"]) > 0:
            query["wait"] = 0.01
    except (KeyError, TypeError, ValueError):
        pass
    path = case.path_parameters or {}
    if path.get("name") == "schemathesis":  # It reads the list of tokens, and would revoke its own.
        path["name"] = "another"
    for name, existing in (("cluster", "default"), ("node", "gpu-1"), ("job", "llm")):
        if name in path and len(str(path[name])) % 4:
            path[name] = existing
