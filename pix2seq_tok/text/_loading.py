"""Finding a text tokenizer's files, in a folder or on the Hugging Face hub."""

import warnings
from pathlib import Path
from typing import Any

import msgspec

from .._base.extras import needs
from .._base.files import PathLike
from ._framing import special_id

with needs("text"):
    import huggingface_hub
    import tokenizers
    from huggingface_hub import errors

# Models that frame a text with <s> and </s>, by the start of their `model_type` or `tokenizer_class`.
_LIKE_ROBERTA = ("roberta", "bart", "longformer", "led", "mvp", "data2vec")
_CONTROLS = ("<|endoftext|>", "<s>", "</s>", "<pad>", "<unk>", "<mask>")


class _Added(msgspec.Struct):
    """A special token that is saved as an object, with its name under `content`."""

    content: str

    def __str__(self) -> str:
        return self.content


class _Settings(msgspec.Struct):
    """What a bare vocabulary does not say, as transformers saves it."""

    tokenizer_class: str | None = None
    model_type: str | None = None
    do_lower_case: bool = True
    strip_accents: bool | None = None
    tokenize_chinese_chars: bool = True
    add_prefix_space: bool | None = None
    add_bos_token: bool | None = None
    bos_token: str | _Added | None = None
    cls_token: str | _Added | None = None
    sep_token: str | _Added | None = None
    pad_token: str | _Added | None = None


def load(source: PathLike, lowercase: bool | None, *, own_framing: bool) -> tuple[str, str | None]:
    """The JSON of a `tokenizers.Tokenizer`, and the pad token if its settings name one."""
    file_name = Path(source).name if Path(source).is_file() else None
    folder = Path(source).parent if file_name else source  # or a hub name
    settings = _settings(folder, "tokenizer_config.json")
    pad = str(settings.pad_token) if settings.pad_token else None

    # A file that is named decides the kind. In a folder, the fullest description wins.
    names_bpe = file_name in ("vocab.json", "merges.txt")
    names_text_file = file_name is not None and file_name.lower().endswith(".txt")
    if not names_bpe and not names_text_file:
        definition = _find(folder, file_name or "tokenizer.json")
        if definition:
            return _text(definition), pad
    if names_bpe or file_name is None:
        vocab = _find(folder, "vocab.json")
        merges = _find(folder, "merges.txt") if vocab else None
        if vocab and merges:
            settings = _settings(folder, "config.json", "special_tokens_map.json", "tokenizer_config.json")
            backend = _byte_level(vocab, merges, settings)
            if own_framing:
                _warn_if_undeclared(backend, settings)
            return str(backend.to_str()), pad
    if not names_bpe:
        pieces = _find(folder, file_name or "vocab.txt")
        if pieces:
            return _word_pieces(pieces, settings, lowercase), pad
    raise ValueError(
        "found no tokenizer.json, vocab.json with merges.txt, or vocab.txt. For a hub name, check the connection."
    )


def _settings(folder: PathLike, *names: str) -> _Settings:
    """A later file overrides an earlier one."""
    merged: dict[str, Any] = {}
    for name in names:
        file = _find(folder, name)
        if file:
            merged |= msgspec.json.decode(_text(file), type=dict)
    return msgspec.convert(merged, _Settings)


def _find(folder: PathLike, name: str) -> Path | None:
    if Path(folder).is_dir():
        return Path(folder, name) if Path(folder, name).is_file() else None
    try:
        return Path(huggingface_hub.hf_hub_download(str(folder), name))
    except errors.EntryNotFoundError:  # also without a connection, for a file that is not in the cache
        return None
    except (errors.HFValidationError, errors.HfHubHTTPError) as error:
        raise ValueError(f"it is neither a folder nor a model that the hub serves: {error}") from None


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig")


def _byte_level(vocab_file: Path, merges_file: Path, settings: _Settings) -> Any:
    vocab = msgspec.json.decode(_text(vocab_file), type=dict[str, int])
    lines = [line for line in _text(merges_file).split("\n") if line.strip() and not line.startswith("#version")]
    merges = [tuple(line.split()) for line in lines]
    _check_byte_level(vocab, merges)
    backend = tokenizers.ByteLevelBPETokenizer(vocab, merges, bool(settings.add_prefix_space))
    if (settings.tokenizer_class or settings.model_type or "").lower().startswith(_LIKE_ROBERTA):
        settings = msgspec.structs.replace(
            settings, cls_token=settings.cls_token or "<s>", sep_token=settings.sep_token or "</s>"
        )
    declared = [str(name) for name in (settings.bos_token, settings.cls_token, settings.sep_token) if name]
    backend.add_special_tokens([name for name in (*_CONTROLS, *declared) if name in vocab])

    def token(role: str) -> tuple[str, int]:
        name = str(getattr(settings, role))
        return name, special_id(backend, role, name)

    if settings.cls_token and settings.sep_token:
        backend.post_processor = tokenizers.processors.RobertaProcessing(token("sep_token"), token("cls_token"))
    elif settings.add_bos_token and settings.bos_token:
        bos_name, bos_id = token("bos_token")
        special = [{"id": "bos", "ids": [bos_id], "tokens": [bos_name]}]
        backend.post_processor = tokenizers.processors.TemplateProcessing("bos $A", "bos $A bos:1 $B:1", special)
    return backend


def _check_byte_level(vocab: dict[str, int], merges: list[tuple[str, ...]]) -> None:
    for merge in merges:
        if len(merge) != 2 or not all(piece in vocab for piece in (*merge, "".join(merge))):
            raise ValueError(f"the merge {' '.join(merge)!r} is not two pieces of vocab.json that make a third.")
    missing = set(tokenizers.pre_tokenizers.ByteLevel.alphabet()) - vocab.keys()
    if missing:
        raise ValueError(
            f"vocab.json lacks {len(missing)} of the 256 bytes, so text would be lost. Use tokenizer.json."
        )
    if "a</w>" in vocab:
        raise ValueError("vocab.json marks the ends of words, as CLIP's does, by rules of its own. Use tokenizer.json.")


def _warn_if_undeclared(backend: Any, settings: _Settings) -> None:
    known = settings.tokenizer_class or settings.model_type or settings.cls_token or settings.add_bos_token
    if not known and None not in (backend.token_to_id("<s>"), backend.token_to_id("</s>")):
        warnings.warn(
            "No tokenizer_config.json says whether <s> and </s> frame a text, so they do not. "
            'For RoBERTa or BART, add one with "tokenizer_class": "RobertaTokenizer".',
            stacklevel=4,
        )


def _word_pieces(file: Path, settings: _Settings, lowercase: bool | None) -> str:
    lines = _text(file).rstrip().split("\n")
    vocab: dict[str, Any] = {line.strip(): index for index, line in enumerate(lines)}
    for name in ("[UNK]", "[CLS]", "[SEP]"):
        if name not in vocab:
            raise ValueError(f"the special token {name} is not in {file.name}. Add it as a line of its own.")
    backend = tokenizers.BertWordPieceTokenizer(
        vocab,
        lowercase=settings.do_lower_case if lowercase is None else lowercase,
        strip_accents=settings.strip_accents,
        handle_chinese_chars=settings.tokenize_chinese_chars,
    )
    return str(backend.to_str())
