"""What is the same in every syntax: which part of a reply is the answer, and what looks like coordinates."""

import re

# A value in JSON is matched too, so that a tag inside it is only text.
_MARKS = re.compile(r'<(/?)(?:think|thinking|reason|reasoning)>|(<answer>)|": ?"[^"\n]*"(?=\s*[,}])')
_CONTROL = re.compile(
    r"</?(?:s|answer)>|<(?:pad|eos|bos|end_of_turn)>|<\|(?:im_end|endoftext|end_of_text|end|eot_id|user)\|>"
    r"|<｜end▁of▁sentence｜>|```\w*"
)
CUT_TAG = re.compile(r"<[/|]?[\w|]{0,40}\Z")

_NUMBER = r"(?<![A-Za-z_\d.])-?(?:\d+(?:\.\d+)?|\.\d+)(?:e[-+]?\d+|px|%)?"
_GAP = r"""[\s,;"'，、]{1,40}"""
_PAIR = rf"""[\[(<{{（【][\s"']{{0,40}}({_NUMBER}){_GAP}({_NUMBER})[\s"']{{0,40}}[\])>}}）】]"""
_NAMED = rf"""(?<!\w)(?i:c?[xy]\d*|[xy]_?(?:min|max)|left|top|right|bottom)["']? ?[:=] ?["']?{_NUMBER}"""
# One or two pairs in brackets; four numbers or more; numbers named as coordinates; a run of numbered tokens.
GROUP = re.compile(
    rf"{_PAIR}(?:,? ?{_PAIR})?|{_NUMBER}(?:{_GAP}{_NUMBER}){{3,}}|{_NAMED}(?:{_GAP}{_NAMED}){{1,3}}"
    r"|(?:<\|?[A-Za-z_]{0,20}\d[\d.]*\|?> ?){2,}"
)
DIGIT = re.compile(r"\d")


def answer_of(text: str) -> tuple[str, int | None]:
    """The reply with line breaks in place of its reasoning, which keeps positions, and where unclosed reasoning starts.

    A chat template may have written the opening tag, so a closing one is enough.
    """
    if "<" not in text or not ("think" in text or "reason" in text or "answer>" in text):
        return text, None
    parts: list[str] = []
    end, opened, answered = 0, None, False
    for tag in _MARKS.finditer(text):
        if tag[1]:
            start = end if opened is None else opened
            parts += text[end:start], "\n" * (tag.end() - start)
            end, opened = tag.end(), None
        elif tag[2] and opened is None and not answered:
            parts, end, answered = ["\n" * tag.start()], tag.start(), True
        elif tag[1] == "" and opened is None:
            opened = tag.start()
    return ("".join(parts) + text[end:opened]).ljust(len(text), "\n"), opened


def without_control(text: str) -> str:
    """Without the tokens that start and end an answer, and without code fences."""
    return _CONTROL.sub("", text) if "<" in text or "`" in text else text
