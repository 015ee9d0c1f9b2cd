"""What FastAPI cannot derive for the OpenAPI document, since the routes read their bodies themselves."""

from typing import Any

from fastapi import FastAPI
from pydantic.json_schema import models_json_schema

from driftline_service.api.form import DEFAULT_CHAIN
from driftline_service.calibrations.shelf import REFERENCE
from driftline_service.jobs.job import Terms
from driftline_service.service import Service

_SCHEMAS = "#/components/schemas/"
_BINARY = {"type": "string", "format": "binary"}


def _body(media_type: str, schema: dict[str, str]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema}}}}


FORM_BODY = _body("multipart/form-data", {"$ref": f"{_SCHEMAS}Form"})
NPZ_BODY = _body("application/octet-stream", _BINARY)


def complete_openapi(app: FastAPI, service: Service) -> None:
    """Add the form, each chain's settings as `CHAIN.MODEL`, and the token. It is done when first asked for."""
    derive = app.openapi

    def openapi() -> dict[str, Any]:
        document = derive()
        if "Form" not in (schemas := document["components"]["schemas"]):
            settings: list[dict[str, Any]] = []
            for name, chain in service.chains.items():
                template = f"{_SCHEMAS}{name}.{{model}}"
                roots, models = models_json_schema([(chain.settings, "validation")], ref_template=template)
                schemas |= {f"{name}.{model}": schema for model, schema in models["$defs"].items()}
                settings += roots.values()
            schemas["Form"] = _form_schema(list(service.chains), settings)
            if service.access.token:
                document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
                document["security"] = [{"token": []}]
        return document

    app.openapi = openapi  # type: ignore[method-assign]


def _form_schema(chains: list[str], settings: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "type": "object",
        "required": ["settings", "frame"],
        "additionalProperties": False,
        "properties": {
            "frame": _BINARY | {"description": "An `.npz`, Parquet, Arrow, ROOT or text file."},
            "settings": {"anyOf": settings, "description": "The chain's settings, as JSON."},
            "chain": {"type": "string", "enum": chains}
            | ({"default": DEFAULT_CHAIN} if DEFAULT_CHAIN in chains else {}),
            "calibration": {"type": "string", "pattern": f"^{REFERENCE}$", "description": "`name` or `name@version`."},
            **Terms.model_json_schema()["properties"],
        },
    }
