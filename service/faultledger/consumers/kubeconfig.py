"""Finds the Kubernetes API where kubectl would: the given file, KUBECONFIG, ~/.kube/config, or the pod's account."""

import os
from pathlib import Path
from typing import Any

import msgspec
import yaml
from lightkube import ConfigError, KubeConfig, SingleConfig

from faultledger.errors import UserError
from faultledger.model.names import nearest

_SECTIONS = {"clusters": "cluster", "contexts": "context", "users": "user"}
_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


def load_kubeconfig(file: Path | None, context: str | None) -> SingleConfig:
    files = [file] if file else _usual_files()
    if not files:
        try:
            return _chosen(KubeConfig.from_service_account(), context)
        except (ConfigError, KeyError):
            raise UserError("found no kubeconfig: give --kubeconfig, set KUBECONFIG, or run in a pod") from None
    merged: dict[str, Any] = {section: [] for section in _SECTIONS}
    where = ", ".join(map(str, files))
    try:
        for path in reversed(files):  # the first file to define a name wins
            _merge(merged, path)
        return _chosen(KubeConfig.from_dict(merged), context)
    except OSError as error:
        raise UserError(f"cannot read the kubeconfig {error.filename}: {error.strerror}") from None
    except KeyError as error:
        raise UserError(f"the kubeconfig {where} lacks {error}") from None
    except (yaml.YAMLError, msgspec.ValidationError, ValueError, TypeError, AttributeError):
        # Their messages may quote a line that holds a secret.
        raise UserError(f"{where} is not a valid kubeconfig") from None


def _usual_files() -> list[Path]:
    listed = [Path(name).expanduser() for name in os.environ.get("KUBECONFIG", "").split(os.pathsep) if name]
    present = [path for path in listed or [Path.home() / ".kube" / "config"] if path.exists()]
    return present or listed[:1]


def _merge(merged: dict[str, Any], path: Path) -> None:
    document = yaml.safe_load(path.read_bytes()) or {}
    merged["current-context"] = document.get("current-context") or merged.get("current-context")
    for section, kind in _SECTIONS.items():
        for item in document.get(section) or ():
            settings = item[kind]
            for field in _FILE_FIELDS:
                if settings.get(field):
                    settings[field] = str(path.absolute().parent / settings[field])
            # lightkube knows credential plugins only up to v1beta1, whose answers have the same form as v1's.
            if settings.get("exec"):
                settings["exec"]["apiVersion"] = "client.authentication.k8s.io/v1beta1"
            merged[section].append(item)


def _chosen(config: KubeConfig, context: str | None) -> SingleConfig:
    context = context or config.current_context
    if not context:
        raise UserError("the kubeconfig has no current-context: give --context")
    if context not in config.contexts:
        raise UserError(f"the kubeconfig has no context '{context}'{nearest(context, config.contexts)}")
    chosen = config.get(context)
    if chosen is None or chosen.user is None:
        raise UserError(f"the kubeconfig's context '{context}' names no user")
    return chosen
