"""Ordinary JSON schemas: written by hand, as pydantic writes them, and in the manner of zod."""

import datetime
import decimal
import enum
import ipaddress
import uuid
from typing import Annotated, Any, Literal

from pydantic import AnyUrl, BaseModel, Field, HttpUrl, TypeAdapter

Schema = dict[str, Any]


def record(required: list[str] | None = None, **properties: Schema) -> Schema:
    required = list(properties) if required is None else required
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def array(items: Schema, **limits: object) -> Schema:
    return {"type": "array", "items": items} | limits


def matching(pattern: str, **limits: object) -> Schema:
    return {"type": "string", "pattern": pattern} | limits


TEXT, INTEGER, NUMBER, BOOLEAN, NULL = (
    Schema(type=name) for name in ("string", "integer", "number", "boolean", "null")
)
WORD = TEXT | {"minLength": 1, "maxLength": 8}
COLOUR: Schema = {"enum": ["red", "grün", 'a "b"']}
DIGIT = INTEGER | {"minimum": 0, "maximum": 9}
PAIR: Schema = {"type": "object", "properties": {"a": DIGIT, "b": DIGIT}}

LEAVES: list[Schema] = [
    *(TEXT, INTEGER, NUMBER, BOOLEAN, NULL, WORD, COLOUR, DIGIT),
    {"const": {"a": [1, None]}},
    {"enum": [1, 2.5, None, True, "x"]},
    {"type": ["integer", "null"]},
    TEXT | {"minLength": 3, "maxLength": 3},
    matching(r"^[A-Z]{2}-\d{3}$"),
    *(TEXT | {"format": name} for name in ("date", "uuid", "ipv4")),
    INTEGER | {"exclusiveMinimum": -130, "exclusiveMaximum": -7},
    INTEGER | {"minimum": 0, "maximum": 100, "multipleOf": 7},
    NUMBER | {"minimum": 0.25, "maximum": 1.5},
    {"anyOf": [DIGIT, COLOUR, NULL]},
]

NUMBERS: list[Schema] = [
    NUMBER | {"exclusiveMinimum": 0, "exclusiveMaximum": 1},
    NUMBER | {"minimum": -1e-7, "maximum": 3e-9},
    NUMBER | {"multipleOf": 0.25, "minimum": -3, "exclusiveMaximum": 2},
    NUMBER | {"multipleOf": 1.5},
    INTEGER | {"maximum": -11, "multipleOf": 3, "allOf": [{"multipleOf": 4}]},
    INTEGER | {"minimum": 2**63 - 3, "maximum": 2**63 + 3},
    {"type": "integer", "enum": [1, 2.5, "3", 4, 50], "maximum": 10},
    {"oneOf": [INTEGER, NUMBER | {"minimum": 0, "maximum": 5}]},
    INTEGER | {"minimum": 0, "maximum": 40, "oneOf": [{"multipleOf": 3}, {"multipleOf": 5}]},
    DIGIT | {"not": {"enum": [0, 1, 2, 3, 9]}},
]

STRINGS: list[Schema] = [
    *map(
        matching,
        (
            r"^[A-Z]:\\[a-z]+$",
            r"^\S+ \D\W$",
            r"^(?=.*[A-Z])(?=.*\d).{4,6}$",
            r"^(?:(?!ab)[abc]){5}$",
            r"^.?\bis\b.?$",
            r"(?i)^[a-f]{2}[^k]$",
            r"^[ab]{3}(?<!a)$",
            r"^[\t\n\x01\"]{2}[😀-🙏]$",
            r"^(\w+\s?){2,4}$",
            r"^v?(0|[1-9]\d*)\.\d{1,2}(-[a-z]+)?$|^$",
        ),
    ),
    matching("^(ab)+$", minLength=5, maxLength=7),
    matching(r"^(\d{5}|\d{9})$", minLength=6),
    TEXT | {"maxLength": 2, "not": {"pattern": r"\w"}},
    TEXT | {"format": "date", "pattern": "-02-29$"},
    TEXT | {"format": "email", "maxLength": 9},
    *(TEXT | {"format": name} for name in ("time", "ipv6", "regex", "idn-hostname", "uri-reference", "iri")),
    {"oneOf": [matching("^[ab]{2}$"), matching("^[bc]{2}$")]},
]

CONTAINERS: list[Schema] = [
    array(BOOLEAN),
    array(array(DIGIT, minItems=2, maxItems=2), minItems=2, maxItems=2),
    {"type": "array", "prefixItems": [COLOUR, DIGIT], "items": False, "minItems": 2},
    {"type": "array", "prefixItems": [NULL], "unevaluatedItems": BOOLEAN, "minItems": 3},
    array(DIGIT, uniqueItems=True, minItems=8),
    array(TEXT | {"maxLength": 2}, uniqueItems=True, minItems=3, maxItems=4),
    array(DIGIT, contains={"minimum": 8}, minContains=2, maxContains=2, maxItems=4),
    {"oneOf": [array(DIGIT), array(BOOLEAN)]},
    {"enum": [[1], [1, "a"], {"a": {}}, {}], "minItems": 2, "minProperties": 1},
    record(["b"], a=DIGIT, b=BOOLEAN, c=WORD),
    record(None, **{"with space": DIGIT, 'quo"te': NULL, "ключ": BOOLEAN}),
    {"type": "object", "additionalProperties": DIGIT, "propertyNames": {"pattern": "^[a-z]{4}$"}},
    {"type": "object", "additionalProperties": NULL, "propertyNames": {"maxLength": 1}, "minProperties": 3},
    {"type": "object", "patternProperties": {"^[ab]$": DIGIT, "^[bc]$": INTEGER | {"minimum": 8}}},
    PAIR | {"required": ["a", "c"], "additionalProperties": BOOLEAN},
    PAIR | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
    PAIR | {"not": {"required": ["a", "b"]}, "minProperties": 1},
    PAIR
    | {"dependentRequired": {"a": ["b"]}, "dependentSchemas": {"b": {"properties": {"a": {"const": 1}}}}},
    PAIR
    | {
        "if": {"properties": {"a": {"maximum": 4}}},
        "then": {"required": ["b"]},
        "else": {"maxProperties": 1},
    },
    {"allOf": [PAIR, {"properties": {"a": {"minimum": 7}, "c": NULL}, "required": ["a"]}]}
    | {"unevaluatedProperties": BOOLEAN},
    {"oneOf": [record([], a=DIGIT), record([], a=DIGIT, b=NULL)]},
    {"oneOf": [record(kind={"const": "a"}, n=DIGIT), record(kind={"const": "b"}, on=BOOLEAN)]},
    record(value=DIGIT, next={"anyOf": [{"$ref": "#"}, NULL]}),
    {"$defs": {"Page[X]": DIGIT, "b": {"$anchor": "flag"} | BOOLEAN}}
    | record(n={"$ref": "#/$defs/Page%5BX%5D", "minimum": 5}, on={"$ref": "#flag"}),
]


class Size(enum.IntEnum):
    SMALL = 1
    LARGE = 3


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: Annotated[int, Field(gt=0, le=9)] = 9


class Dog(BaseModel):
    kind: Literal["dog"]
    size: Size | None = None


_TYPES: list[Any] = [
    *(
        datetime.datetime,
        datetime.timedelta,
        decimal.Decimal,
        uuid.UUID,
        ipaddress.IPv4Address,
        AnyUrl,
        HttpUrl,
    ),
    *(set[int], set[Size], frozenset[str], tuple[int, str], dict[Literal["a", "b"], float], list[Any]),
    Annotated[decimal.Decimal, Field(max_digits=5, decimal_places=2)],
    Annotated[float, Field(multiple_of=0.5, lt=0)],
    Annotated[Cat | Dog, Field(discriminator="kind")],
]
PYDANTIC: list[Schema] = [TypeAdapter(one).json_schema() for one in _TYPES]

ZOD: list[Schema] = [
    {"$schema": "http://json-schema.org/draft-07/schema#"} | schema
    for schema in list[Schema](
        [
            {"type": "array", "items": [WORD, NUMBER], "minItems": 2, "maxItems": 2},
            {"type": "array", "items": [BOOLEAN], "additionalItems": DIGIT, "minItems": 3},
            INTEGER | {"exclusiveMinimum": 0, "maximum": 2**53 - 1},
            {"anyOf": [{"not": {}}, WORD]},
            {"allOf": [matching("^a"), matching("z$")], "maxLength": 4},
            matching(
                "^[0-9a-f]{8}-[0-9a-f]{4}-[1-8][0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$", format="uuid"
            ),
            record(a=DIGIT, b={"$ref": "#/properties/a"}),
            PAIR | {"dependencies": {"a": ["b"]}},
        ]
    )
]

ORDINARY = [*LEAVES, *NUMBERS, *STRINGS, *CONTAINERS, *PYDANTIC, *ZOD]
