"""One conversation in the spelling of each dialect."""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class File:
    media_type: str
    data: bytes = b"\x89 not text"

    @property
    def encoded(self) -> str:
        return base64.b64encode(self.data).decode()

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.encoded}"


IMAGE = File("image/png")
PDF = File("application/pdf")


@dataclass(frozen=True)
class Turn:
    role: str
    parts: Sequence[str | File] = ()
    id: str = ""  # Of the call that a result answers.
    calls: Sequence[str] = ()  # Calls of the function "look", each with its id as its argument.


def _chat_part(part: str | File) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part == IMAGE:
        return {"type": "image_url", "image_url": {"url": part.url}}
    return {"type": "file", "file": {"file_data": part.url}}


def _chat(turns: Sequence[Turn], tools: list[Json]) -> Json:
    messages = []
    for turn in turns:
        message: Json = {"role": turn.role, "content": [_chat_part(part) for part in turn.parts]}
        if turn.id:
            message["tool_call_id"] = turn.id
        message["tool_calls"] = [
            {"id": id_, "type": "function", "function": {"name": "look", "arguments": json.dumps({"q": id_})}}
            for id_ in turn.calls
        ]
        messages.append(message)
    return {"messages": messages, "tools": [{"type": "function", "function": tool} for tool in tools]}


def _responses_part(part: str | File) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if part == IMAGE:
        return {"type": "input_image", "image_url": part.url}
    return {"type": "input_file", "file_data": part.url}


def _responses(turns: Sequence[Turn], tools: list[Json]) -> Json:
    items: list[Json] = []
    for turn in turns:
        parts = [_responses_part(part) for part in turn.parts]
        if turn.id:
            items.append({"type": "function_call_output", "call_id": turn.id, "output": parts})
        elif parts:
            items.append({"role": turn.role, "content": parts})
        for id_ in turn.calls:
            arguments = json.dumps({"q": id_})
            items.append({"type": "function_call", "call_id": id_, "name": "look", "arguments": arguments})
    return {"input": items, "tools": [{"type": "function"} | tool for tool in tools]}


def _messages_part(part: str | File) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.media_type, "data": part.encoded}
    if part.media_type == "text/plain":
        source |= {"type": "text", "data": part.data.decode()}
    return {"type": "image" if part == IMAGE else "document", "source": source}


def _messages(turns: Sequence[Turn], tools: list[Json]) -> Json:
    messages = []
    for turn in turns:
        blocks = [_messages_part(part) for part in turn.parts]
        if turn.id:
            blocks = [{"type": "tool_result", "tool_use_id": turn.id, "content": blocks}]
        blocks += [{"type": "tool_use", "id": id_, "name": "look", "input": {"q": id_}} for id_ in turn.calls]
        messages.append({"role": "user" if turn.id else turn.role, "content": blocks})
    return {"messages": messages, "tools": [tool | {"input_schema": tool["parameters"]} for tool in tools]}


# By route.
SPELLINGS = {"/v1/chat/completions": _chat, "/v1/responses": _responses, "/v1/messages": _messages}
