"""Schemas of arguments that all make `p` a string and `n` an integer, each in another way."""

from typing import Any

TEXT, INTEGER = {"type": "string"}, {"type": "integer"}
BOTH = {"properties": {"p": TEXT, "n": INTEGER}}


def _with_p(schema: object, **rest: object) -> dict[str, Any]:
    return {"type": "object", "properties": {"p": schema, "n": INTEGER}, **rest}


def _ref(path: str) -> dict[str, str]:
    return {"$ref": f"#/$defs/{path}"}


def doubling(levels: int, keyword: str) -> dict[str, Any]:
    """Has 2 ** levels ways to its one type."""
    parts = {str(i): {keyword: [_ref(str(i + 1))] * 2} for i in range(levels)}
    return _with_p(_ref("0"), **{"$defs": parts | {str(levels): TEXT}})


def _kind(name: str, **properties: object) -> dict[str, Any]:
    return {"properties": {"kind": {"const": name}, **properties}}


COMPOSED: dict[str, dict[str, Any]] = {
    "allOf narrows": _with_p({"allOf": [{"type": ["string", "integer"]}, TEXT, {"description": "Any."}]}),
    "type beside a reference": _with_p(_ref("a") | TEXT, **{"$defs": {"a": {"title": "Any"}}}),
    "anyOf narrows a type list": _with_p({"type": ["string", "integer"], "anyOf": [TEXT, {"const": "a"}]}),
    "escaped pointer": _with_p(_ref("a~1b%20c~0"), **{"$defs": {"a/b c~": TEXT}}),
    "pointer into a list": _with_p(_ref("a/anyOf/1"), **{"$defs": {"a": {"anyOf": [INTEGER, TEXT]}}}),
    "anchor": _with_p({"$ref": "#id"}, **{"$defs": {"a": TEXT | {"$anchor": "id"}}}),
    "id": _with_p({"$ref": "urn:a"}, **{"$defs": {"a": TEXT | {"$id": "urn:a"}}}),
    "cycle": _with_p(
        _ref("b"), **{"$defs": {"a": {"anyOf": [_ref("b"), TEXT]}, "b": {"anyOf": [_ref("a")]}}}
    ),
    "then and else": _with_p({"if": {"minLength": 2}, "then": TEXT, "else": {"enum": ["a"]}}),
    "not": _with_p({"type": ["string", "integer"], "not": INTEGER}),
    "doubling anyOf": doubling(60, "anyOf"),
    "doubling allOf": doubling(60, "allOf"),
    "wide anyOf": _with_p({"anyOf": [{"const": str(i)} for i in range(300)] + [TEXT]}),
    "root reference": _ref("a") | {"$defs": {"a": _ref("b"), "b": BOTH}},
    "root allOf": {
        "allOf": [{"properties": {"p": TEXT}}, _ref("a")],
        "$defs": {"a": {"properties": {"n": INTEGER}}},
    },
    "root anyOf": {"properties": {"p": {"description": "Any."}}, "anyOf": [BOTH, {"required": ["q"]}]},
    "root oneOf by kind": {"oneOf": [_kind("b", p=INTEGER, n=TEXT), _kind("a", p=TEXT, n=INTEGER)]},
    "root if": {"if": _kind("b"), "then": {"properties": {"p": INTEGER}}, "else": BOTH},
    "dependentSchemas": {"dependentSchemas": {"kind": BOTH}},
    "additionalProperties": {"properties": {"n": INTEGER}, "additionalProperties": TEXT},
    "patternProperties": {"patternProperties": {"^[o-q]$": TEXT, "^n": INTEGER}},
}
