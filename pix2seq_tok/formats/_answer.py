"""What is the same in every syntax: which part of a reply is the answer, and what looks like coordinates."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

UNCLOSED_REASONING = "the reasoning is not closed, so the text may be cut short before its answer"

# A value in JSON is matched too, so that a tag inside it is only text.
_REASONING_TAG = re.compile(
    r'<(?P<slash>/?)(?:think|thinking|reason|reasoning)>|(?P<answer><answer>)|": ?"[^"\n]*"(?=\s*[,}])'
)
_CONTROL = re.compile(
    r"</?(?:s|answer)>|<(?:pad|eos|bos|end_of_turn|end_of_utterance|p2s_(?:bos|eos|pad))>"
    r"|<\|(?:im_end|endoftext|end_of_text|end|eot_id|user)\|>|<｜end▁of▁sentence｜>|```\w*"
)
CUT_TAG = re.compile(r"<[/|]?[\w|]{0,40}\Z")
_MAX_CUT_TAG_LENGTH = 50

_NUMBER = r"(?<![A-Za-z_\d.])-?(?:\d+(?:\.\d+)?|\.\d+)(?:e[-+]?\d+|px|%)?"
_GAP = r"""[\s,;"'，、]{1,40}"""
_PAIR = rf"""[\[(<{{（【][\s"']{{0,40}}({_NUMBER}){_GAP}({_NUMBER})[\s"']{{0,40}}[\])>}}）】]"""
_NAMED = rf"""(?<!\w)(?i:c?[xy]\d*|[xy]_?(?:min|max)|left|top|right|bottom)["']? ?[:=] ?["']?{_NUMBER}"""
GROUP = re.compile(
    rf"{_PAIR}(?:,? ?{_PAIR})?"  # one or two pairs in brackets, whose numbers are the groups 1 to 4
    rf"|{_NUMBER}(?:{_GAP}{_NUMBER}){{3,}}"  # four numbers or more
    rf"|{_NAMED}(?:{_GAP}{_NAMED}){{1,3}}"  # numbers that are named as coordinates
    r"|(?:<\|?[A-Za-z_]{0,20}\d[\d.]*\|?> ?){2,}"  # a run of numbered tokens
)
DIGIT = re.compile(r"\d")


def message_text(reply: Any) -> str | None:
    """A string, or what the assistant says at the end of a conversation. It is None where nothing was said."""
    if isinstance(reply, Mapping) and "role" in reply:
        reply = [reply]
    if reply is None or isinstance(reply, str):
        return reply
    if not isinstance(reply, Sequence) or not all(isinstance(part, Mapping) for part in reply):
        raise ValueError(f"Expected the answer as text or as a list of messages, got {reply!r:.60}.")
    if not reply:
        return None
    last = reply[-1]
    if "type" in last and "content" not in last:  # the parts of one message
        return "".join(part.get("text") or "" for part in reply)
    if "role" not in last and "content" not in last:
        raise ValueError(f"Expected the answer as text or as a list of messages, got {reply!r:.60}.")
    return message_text(last.get("content")) if last.get("role", "assistant") == "assistant" else None


def answer_of(text: str) -> tuple[str, int | None]:
    """The reply with line breaks in place of its reasoning, which keeps positions, and where unclosed reasoning starts.

    A chat template may have written the opening tag, so a closing one is enough.
    """
    if "<" not in text or not ("think" in text or "reason" in text or "answer>" in text):
        return text, None
    parts: list[str] = []
    position = 0  # the parts cover the text up to here
    opened_at = None
    has_answer_tag = False
    for tag in _REASONING_TAG.finditer(text):
        if tag["slash"]:
            start = position if opened_at is None else opened_at
            parts.append(text[position:start])
            parts.append("\n" * (tag.end() - start))
            position = tag.end()
            opened_at = None
        elif tag["answer"] and opened_at is None and not has_answer_tag:
            parts = ["\n" * tag.start()]
            position = tag.start()
            has_answer_tag = True
        elif tag["slash"] == "" and opened_at is None:
            opened_at = tag.start()
    parts.append(text[position:opened_at])
    return "".join(parts).ljust(len(text), "\n"), opened_at


def ends_inside_tag(text: str, start: int) -> bool:
    """Whether the text stops in the middle of a tag that begins at `start` or later."""
    return bool(CUT_TAG.search(text, max(start, len(text) - _MAX_CUT_TAG_LENGTH)))


def without_control(text: str) -> str:
    """The text without the tokens that start and end an answer, and without code fences."""
    return _CONTROL.sub("", text) if "<" in text or "`" in text else text
