"""Reads one pod from Kubernetes's API, with the service account of the pod that this runs in."""

import json
import os
import re
import ssl
from datetime import datetime
from http import HTTPStatus
from http.client import HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from wattsweep_agents.rollout.jobs import POD_HOLDER
from wattsweep_agents.rollout.policy import Job
from wattsweep_core.errors import InputError, WattsweepError
from wattsweep_core.ledger import Outcome

ANNOTATION = "wattsweep/profile"
SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_TIMEOUT_S = 5.0
_GENERATED_SUFFIX = re.compile(r"-[bcdfghjklmnpqrstvwxz2456789]{5}$")


class Pod(NamedTuple):
    job: Job
    started_s: float | None  # since 1970
    outcome: Outcome | None  # None while it runs


class PodApi:
    def __init__(self, service_account: Path) -> None:
        self._token = service_account / "token"
        try:
            self._host = os.environ["KUBERNETES_SERVICE_HOST"]
            self._port = int(os.environ.get("KUBERNETES_SERVICE_PORT", 443))
            self._tls = ssl.create_default_context(cafile=service_account / "ca.crt")
        except (KeyError, ValueError, OSError) as error:
            raise InputError(
                f"--pods needs KUBERNETES_SERVICE_HOST, and a token and ca.crt in "
                f"{service_account} ({error}).",
                "Run the daemon from the chart, with daemon.profileNamespaces.",
            ) from error

    def get(self, namespace: str, name: str) -> Pod | None:
        """None if it is gone, or its namespace has not opted in. Raises WattsweepError."""
        connection = HTTPSConnection(self._host, self._port, timeout=_TIMEOUT_S, context=self._tls)
        try:
            token = self._token.read_text().strip()  # each time, since the kubelet renews it
            path = f"/api/v1/namespaces/{quote(namespace, '')}/pods/{quote(name, '')}"
            connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
            response = connection.getresponse()
            if response.status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
                return None
            if response.status == HTTPStatus.OK:
                return _pod(json.load(response))
            reason = f"{response.status} {response.reason}"
        except (OSError, HTTPException, ValueError) as error:
            reason = str(error)
        finally:
            connection.close()
        raise WattsweepError(
            f"Kubernetes's API did not answer: {reason}.", "New pods run at the default meanwhile."
        )


def _pod(document: dict[str, Any]) -> Pod:
    metadata, status = document["metadata"], document.get("status", {})
    # The pods of one Job or training run are one job, and draw alike.
    owners = metadata.get("ownerReferences", [])
    owner = next((each for each in owners if each.get("controller")), metadata)
    job = Job(
        holder=f"{POD_HOLDER}{metadata['namespace']}/{metadata['name']} {metadata['uid'][:8]}",
        scheduler="kubernetes",
        job_id=owner["uid"],
        asked=metadata.get("annotations", {}).get(ANNOTATION) or None,
        job_name=_GENERATED_SUFFIX.sub("", owner["name"]),
        namespace=metadata["namespace"],
    )
    started = status.get("startTime")
    return Pod(job, started and datetime.fromisoformat(started).timestamp(), _outcome(document))


def _outcome(document: dict[str, Any]) -> Outcome | None:
    status = document.get("status", {})
    if status.get("phase") == "Failed":
        return Outcome.TIMEOUT if status.get("reason") == "DeadlineExceeded" else Outcome.FAILED
    if status.get("phase") != "Succeeded":
        return None
    if "deletionTimestamp" in document["metadata"]:  # a server that exits with 0 when told to stop
        return Outcome.FAILED
    has_restarted = any(each.get("restartCount") for each in status.get("containerStatuses", []))
    return Outcome.PARTIAL if has_restarted else Outcome.COMPLETED
