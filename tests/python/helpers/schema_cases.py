"""JSON Schemas as Pydantic, OpenAI's strict mode, zod and people write them."""

import datetime
import decimal
import enum
import ipaddress
import uuid
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, HttpUrl


class Colour(enum.StrEnum):
    RED = "red"
    GREEN = 'grün "hell"'


class Address(BaseModel):
    street: str = Field(min_length=1, max_length=12, description="Without the number.")
    code: str = Field(pattern=r"^\d{5}(-\d{4})?$", json_schema_extra={"unit": "none"})


class Person(BaseModel):
    name: str
    age: int = Field(ge=0, le=120)
    height: float = Field(gt=0.5, lt=2.75)
    colour: Colour = Colour.RED
    home: Address | None = None
    tags: list[Literal["a", "ab", 1] | None] = Field(min_length=1, max_length=3)


class Tree(BaseModel):
    value: int = Field(multiple_of=7)
    children: list["Tree"] = Field(max_length=2)


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    barks: bool = True


class Owner(BaseModel):
    pet: Annotated[Cat | Dog, Field(discriminator="kind")]


class Event(BaseModel):
    id: uuid.UUID
    day: datetime.date
    start: datetime.datetime
    length: datetime.timedelta
    host: ipaddress.IPv4Address | ipaddress.IPv6Address
    link: HttpUrl


class Ledger(BaseModel):
    total: decimal.Decimal
    price: decimal.Decimal = Field(max_digits=5, decimal_places=2)
    pair: tuple[int, str]
    counts: dict[str, int]
    by_colour: dict[Colour, bool]
    anything: Any


def strict(model):
    import openai

    return openai.pydantic_function_tool(model)["function"]["parameters"]


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def string(**keywords):
    return {"type": "string", **keywords}


ZOD_EMAIL = r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$"
MODELS = {model.__name__: model for model in (Person, Tree, Owner, Event, Ledger)}
SCHEMAS = {name: model.model_json_schema() for name, model in MODELS.items()} | {
    "any": {},
    "object": {"type": "object"},
    "zod": record(
        email=string(format="email", pattern=ZOD_EMAIL),
        id=string(format="nanoid", pattern="^[a-zA-Z0-9_-]{21}$"),
        n={"type": "integer", "minimum": -(2**53) + 1, "maximum": 2**53 - 1},
    ),
    "list": record(value={"type": ["number", "null"]}, next={"anyOf": [{"$ref": "#"}, {"type": "null"}]}),
    "sum": {
        "$ref": "#/$defs/a",
        "$defs": {"a": {"anyOf": [{"type": "integer"}, {"type": "array", "items": {"$ref": "#/$defs/a"}}]}},
    },
    "allOf": {"allOf": [{"properties": {"a": {"minimum": 3}}}, record(a={"type": "integer", "maximum": 5})]},
    "oneOf": {"oneOf": [string(maxLength=2), string(minLength=3), {"const": [1, {"a": None}]}]},
    "patterns": {"type": "object", "patternProperties": {"^a": {"type": "null"}, "^.?b": {"type": "boolean"}}},
    "others": {"properties": {"a": {"const": 1}}, "additionalProperties": string(), "propertyNames": {"maxLength": 1}},
    "tuple": {"type": "array", "prefixItems": [{"type": "boolean"}, string(format="time")], "items": False},
    "password": string(pattern=r"^(?=.*[A-Z])(?=.*\d)[ -~]+$", minLength=8, maxLength=12),
    "escapes": string(pattern='^["\\\\\n\t/é😀]{2,4}$'),
    "formats": record(a=string(format="email"), b=string(format="hostname"), c=string(format="uri-reference")),
    "tiny": {"type": "number", "exclusiveMinimum": -1e-7, "exclusiveMaximum": 3e-9},
    "huge": {"type": "integer", "minimum": 1e25},
}
