"""Released names stay. Add a line to public_surface.txt for each new one, and never remove a line."""

import inspect
from pathlib import Path

import typer

import faultledger.client
from faultledger.cli.main import build_app
from faultledger.core.policy import builtin_defaults
from faultledger.model.entries import ENTRY_TYPES

LISTED = Path(__file__).with_name("public_surface.txt")


def commands(command, words):
    yield words
    yield from (f"{words} {flag}" for option in command.params for flag in option.opts if flag.startswith("-"))
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{words} {name}")


def client_names():
    for name in faultledger.client.__all__:
        yield f"client {name}"
        offered = getattr(faultledger.client, name)
        for method, function in vars(offered).items() if name in ("Client", "Agent") else ():
            if inspect.isfunction(function) and (method == "__init__" or not method.startswith("_")):
                yield from (f"client {name}.{method} {argument}" for argument in inspect.signature(function).parameters)


def surface(service):
    yield from commands(typer.main.get_command(build_app()), "faultledger")
    yield from client_names()
    yield from (f"policy {key}" for key in builtin_defaults())
    yield from (f"entry {tag} {field}" for tag, kind in ENTRY_TYPES.items() for field in kind.__struct_encode_fields__)
    spec = service.http.get("/openapi.json").json()
    yield from (f"schema {name}" for name in spec["components"]["schemas"])
    for path, methods in spec["paths"].items():
        yield from (f"route {method.upper()} {path}" for method in methods)
    columns = service.sql("SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = 'audit'")
    yield from (f"audit {row['table_name']} {row['column_name']}" for row in columns)


def test_the_public_surface_is_the_listed_one(service):
    listed, offered = set(LISTED.read_text().splitlines()), set(surface(service))
    assert not listed - offered, "released names are gone:\n" + "\n".join(sorted(listed - offered))
    assert not offered - listed, "new public names:\n" + "\n".join(sorted(offered - listed))
