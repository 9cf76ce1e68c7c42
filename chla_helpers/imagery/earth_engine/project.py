"""Which Cloud project to use. Finding it needs neither the client nor a network."""

import os

from ...core import colab
from ...core.errors import ChlaError


def find_project(stated: str | None) -> str:
    project = stated or colab.secret("EE_PROJECT_ID") or os.environ.get("EE_PROJECT_ID") or ""
    if not project.strip():
        raise ChlaError(
            "This study needs an Earth Engine project: put its id in the notebook's form, under "
            "[imagery] as project, or in a Colab secret or environment variable EE_PROJECT_ID. "
            'Or use the open catalogue, with no account: source = "stac", there or in the form.'
        )
    return project.strip()
