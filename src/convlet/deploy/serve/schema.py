"""The bodies of `POST /predict`, which check a request's options and describe the API."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.json_schema import models_json_schema

from convlet.deploy.warm_up import example_rows
from convlet.text.inputs import Inputs

MAX_TEXTS, MAX_TOP = 10_000, 100
_FAULTS = {400: "The body is not JSON", 401: "The token is wrong", 413: "Too large", 422: "The texts cannot be used"}


class Request(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    texts: Annotated[
        list[Any], Field(max_length=MAX_TEXTS, description="Strings, lists of two for pairs, or objects for records.")
    ]
    top: Annotated[int | None, Field(description=f"Also give this many likeliest labels, up to {MAX_TOP}.")] = None
    explain: Annotated[bool | None, Field(description="Also give the phrases for and against the label.")] = None
    precision: Annotated[float | None, Field(description="Give null where too unsure for this precision.")] = None
    threshold: Annotated[float | None, Field(description="Give null where the confidence is under this.")] = None
    parents: Annotated[str | None, Field(description="Back off to the start of a label, up to this separator.")] = None


class Answer(BaseModel):
    label: Any
    confidence: float | list[float] | None
    top: list[dict[str, Any]] = []
    explanation: list[Any] = []
    explained: Annotated[Any, Field(description="With explain: the label that the explanation is of.")] = None
    reason: Annotated[str, Field(description="With explain: why the model abstained, or gave a parent label.")] = ""


class Reply(BaseModel):
    predictions: list[Answer]
    warning: str = ""


class Refusal(BaseModel):
    detail: str


def add_predict_path(openapi: dict[str, Any], inputs: Inputs) -> None:
    """Describe `POST /predict` in an OpenAPI document, since FastAPI does not route it."""
    models = [(model, "validation") for model in (Request, Reply, Refusal)]
    references, schemas = models_json_schema(models, ref_template="#/components/schemas/{model}")  # type: ignore[arg-type]

    def body(model: type[BaseModel], description: str, **more: Any) -> dict[str, Any]:
        return {
            "description": description,
            "content": {"application/json": {"schema": references[model, "validation"], **more}},
        }

    operation = {
        "summary": "Label some texts",
        "requestBody": {"required": True, **body(Request, "The texts", example={"texts": example_rows(inputs)})},
        "responses": {"200": body(Reply, "One for each text, in order")}
        | {str(status): body(Refusal, fault) for status, fault in _FAULTS.items()},
    }
    openapi["paths"] = {"/predict": {"post": operation}} | openapi["paths"]
    openapi.setdefault("components", {}).setdefault("schemas", {}).update(schemas["$defs"])
