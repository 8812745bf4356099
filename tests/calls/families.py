"""Each family's way of writing thoughts and calls, with a small template of ours that shows the same."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

Call = tuple[str, dict[str, Any]]


@dataclass(frozen=True)
class Family:
    call_template: str  # Jinja for one call of the history, which is `call`.
    write_calls: Callable[[Sequence[Call]], str]
    published: str  # A file under ISKRA_TEST_DATA/templates with the same syntax.
    thought_open: str = ""
    thought_close: str = ""  # Empty if the family does not think.
    prompt_opens_thoughts: bool = False
    before_answer: str = ""
    parallel: bool = True

    @property
    def template(self) -> str:
        thoughts = self.thought_open + "{{ message.reasoning_content }}" + self.thought_close
        return (
            "{% if tools %}Tools: {{ tools | tojson }}\n{% endif %}"
            "{% for message in messages %}<|im_start|>{{ message.role }}\n"
            f"{{% if message.reasoning_content %}}{thoughts}{{% endif %}}{{{{ message.content or '' }}}}"
            "{% for call in (message.tool_calls or []) | map(attribute='function') %}"
            f"{self.call_template}{{% endfor %}}<|im_end|>\n{{% endfor %}}"
            "{% if add_generation_prompt %}<|im_start|>assistant\n"
            f"{self.thought_open if self.prompt_opens_thoughts else ''}{{% endif %}}"
        )

    def reply(self, content: str = "", calls: Sequence[Call] = (), reasoning: str = "") -> str:
        """What a model writes. A family that does not think leaves `reasoning` out."""
        text = ""
        if self.thought_close and (reasoning or self.prompt_opens_thoughts):
            text = ("" if self.prompt_opens_thoughts else self.thought_open) + reasoning + self.thought_close
        if content and calls and self.before_answer:
            text += f"<|channel|>commentary<|message|>{content}<|end|><|start|>assistant"
        elif content:
            text += self.before_answer + content + ("\n\n" if calls else "")
        return text + (self.write_calls(calls) if calls else "")


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _bare(value: object) -> str:
    return value if isinstance(value, str) else _json(value)


def _qwen_xml(name: str, arguments: dict[str, Any]) -> str:
    body = "".join(f"<parameter={key}>\n{_bare(value)}\n</parameter>\n" for key, value in arguments.items())
    return f"<tool_call>\n<function={name}>\n{body}</function>\n</tool_call>"


# DeepSeek's marker has full-width bars.
DSML = "\uff5cDSML\uff5c"


def _dsml(calls: Sequence[Call]) -> str:
    lines = [f"<{DSML}tool_calls>"]
    for name, arguments in calls:
        lines.append(f'<{DSML}invoke name="{name}">')
        for key, value in arguments.items():
            head = f'<{DSML}parameter name="{key}" string="{_json(isinstance(value, str))}">'
            lines.append(f"{head}{_bare(value)}</{DSML}parameter>")
        lines.append(f"</{DSML}invoke>")
    return "\n".join([*lines, f"</{DSML}tool_calls>"])


def _glm(name: str, arguments: dict[str, Any]) -> str:
    body = "".join(
        f"<arg_key>{key}</arg_key><arg_value>{_bare(value)}</arg_value>" for key, value in arguments.items()
    )
    return f"<tool_call>{name}{body}</tool_call>"


QUOTE = '<|"|>'


def _gemma(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_gemma(value[key])}" for key in sorted(value, key=str.lower)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_gemma, value)) + "]"
    return QUOTE + value + QUOTE if isinstance(value, str) else _json(value)


def _each(separator: str, write: Callable[[str, dict[str, Any]], str]) -> Callable[[Sequence[Call]], str]:
    return lambda calls: separator.join(write(*call) for call in calls)


_NAME = "{{ call.name }}"
_ARGUMENTS = "{{ call.arguments | tojson }}"
_EACH_ARGUMENT = "{% for key, value in call.arguments.items() %}"
_VALUE = "{{ value if value is string else value | tojson }}"

FAMILIES = {
    "llama3": Family(
        f'{{# <|start_header_id|> #}}{{"name": "{_NAME}", "parameters": {_ARGUMENTS}}}',
        _each("; ", lambda name, arguments: _json({"name": name, "parameters": arguments})),
        "meta-llama-Llama-3.1-8B-Instruct.jinja",
        parallel=False,
    ),
    "mistral-list": Family(
        "[TOOL_CALLS][{{ call | tojson }}]",
        lambda calls: "[TOOL_CALLS]" + _json([{"name": name, "arguments": given} for name, given in calls]),
        "mistralai-Mistral-Nemo-Instruct-2407.jinja",
    ),
    "mistral-named": Family(
        f"[TOOL_CALLS]{_NAME}[ARGS]{_ARGUMENTS}",
        _each("", lambda name, arguments: f"[TOOL_CALLS]{name}[ARGS]{_json(arguments)}"),
        "Mistral-Small-3.2-24B-Instruct-2506.jinja",
        "[THINK]",
        "[/THINK]",
    ),
    "qwen-json": Family(
        f'<tool_call>{{"name": "{_NAME}", "arguments": {_ARGUMENTS}}}</tool_call>',
        _each(
            "\n",
            lambda name, given: f"<tool_call>\n{_json({'name': name, 'arguments': given})}\n</tool_call>",
        ),
        "Qwen-Qwen3-0.6B.jinja",
        "<think>\n",
        "\n</think>\n\n",
    ),
    "qwen-xml": Family(
        f"<tool_call><function={_NAME}>{_EACH_ARGUMENT}"
        "<parameter={{ key }}>{{ value }}</parameter>{% endfor %}</function></tool_call>",
        _each("\n", _qwen_xml),
        "Qwen3.5-4B.jinja",
        "<think>\n",
        "\n</think>\n\n",
        prompt_opens_thoughts=True,
    ),
    "gpt-oss": Family(
        f"<|channel|>commentary to=functions.{_NAME}<|message|>{_ARGUMENTS}<|call|>",
        _each(
            "<|end|><|start|>assistant",
            lambda name, given: (
                f"<|channel|>commentary to=functions.{name} <|constrain|>json<|message|>{_json(given)}"
            ),
        ),
        "openai-gpt-oss-120b.jinja",
        "<|channel|>analysis<|message|>",
        "<|end|><|start|>assistant",
        before_answer="<|channel|>final<|message|>",
        parallel=False,
    ),
    "deepseek-v4": Family(
        f'<{DSML}tool_calls><{DSML}invoke name="{_NAME}">{_EACH_ARGUMENT}'
        f'<{DSML}parameter name="{{{{ key }}}}">'
        f"{_VALUE}</{DSML}parameter>{{% endfor %}}</{DSML}invoke></{DSML}tool_calls>",
        _dsml,
        "deepseek-ai-DeepSeek-V4.jinja",
        "<think>",
        "</think>",
        prompt_opens_thoughts=True,
    ),
    "gemma4": Family(
        f"<|tool_call>call:{_NAME}{{{{ '{{' }}}}{_EACH_ARGUMENT}{{{{ key }}}}:"
        f"{{{{ '{QUOTE}' ~ value ~ '{QUOTE}' if value is string else value | tojson }}}}"
        "{{ '' if loop.last else ',' }}{% endfor %}}<tool_call|>",
        _each("", lambda name, given: f"<|tool_call>call:{name}{_gemma(given)}<tool_call|>"),
        "google-gemma-4-31B-it.jinja",
        "<|channel>thought\n",
        "\n<channel|>",
    ),
    "glm": Family(
        f"<tool_call>{_NAME}{_EACH_ARGUMENT}<arg_key>{{{{ key }}}}</arg_key>"
        f"<arg_value>{_VALUE}</arg_value>{{% endfor %}}</tool_call>",
        _each("", _glm),
        "GLM-4.7-Flash.jinja",
        "<think>",
        "</think>",
        prompt_opens_thoughts=True,
    ),
}
