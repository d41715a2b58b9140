"""Finding a text tokenizer's files, in a folder or on the Hugging Face hub."""

from pathlib import Path
from typing import Any

import msgspec

from .._base.extras import needs
from .._base.files import PathLike

with needs("text"):
    import huggingface_hub
    import tokenizers
    from huggingface_hub import errors

_FILES = "tokenizer.json, vocab.json with merges.txt, or vocab.txt"


class _Added(msgspec.Struct):
    content: str


class _Settings(msgspec.Struct):
    do_lower_case: bool = True
    pad_token: str | _Added | None = None


def load(source: PathLike, lowercase: bool | None) -> tuple[str, str | None]:
    """The JSON of a `tokenizers.Tokenizer`, and the pad token if its settings name one."""
    named = Path(source).name if Path(source).is_file() else None
    place = Path(source).parent if named else source
    settings_file = _find(place, "tokenizer_config.json")
    settings = msgspec.json.decode(_text(settings_file), type=_Settings) if settings_file else _Settings()
    pad = settings.pad_token.content if isinstance(settings.pad_token, _Added) else settings.pad_token

    # A file that is named decides the kind. In a folder, the fullest description wins.
    is_bpe, is_list = named in ("vocab.json", "merges.txt"), (named or "").lower().endswith(".txt")
    if not is_bpe and not is_list and (whole := _find(place, named or "tokenizer.json")):
        return _text(whole), pad
    if (is_bpe or not named) and (vocab := _find(place, "vocab.json")) and (merges := _find(place, "merges.txt")):
        return _byte_level(vocab, merges), pad
    if not is_bpe and (pieces := _find(place, named or "vocab.txt")):
        return _word_pieces(pieces, settings.do_lower_case if lowercase is None else lowercase), pad
    raise ValueError(f"found no {_FILES}. For a hub name, check the connection.")


def _find(place: PathLike, name: str) -> Path | None:
    if Path(place).is_dir():
        return Path(place, name) if Path(place, name).is_file() else None
    try:
        return Path(huggingface_hub.hf_hub_download(str(place), name))
    except errors.EntryNotFoundError:  # also without a connection, for a file that is not in the cache
        return None
    except (errors.HFValidationError, errors.HfHubHTTPError) as error:
        raise ValueError(f"it is neither a folder nor a model that the hub serves: {error}") from None


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig")


def _byte_level(vocab_file: Path, merges_file: Path) -> str:
    vocab = msgspec.json.decode(_text(vocab_file), type=dict[str, int])
    merges = [tuple(line.split()) for line in _text(merges_file).split("\n") if not line.startswith("#version")]
    for merge in filter(None, merges):
        if len(merge) != 2 or not all(piece in vocab for piece in (*merge, "".join(merge))):
            raise ValueError(f"the merge {' '.join(merge)!r} is not two pieces of vocab.json that make a third.")
    if missing := set(tokenizers.pre_tokenizers.ByteLevel.alphabet()) - vocab.keys():
        raise ValueError(
            f"vocab.json lacks {len(missing)} of the 256 bytes, so text would be lost. Use tokenizer.json."
        )
    built = tokenizers.ByteLevelBPETokenizer(vocab, [merge for merge in merges if merge])
    built.add_special_tokens([name for name in ("<|endoftext|>", "<s>", "</s>", "<pad>", "<unk>") if name in vocab])
    return str(built.to_str())


def _word_pieces(file: Path, lowercase: bool) -> str:
    vocab: dict[str, Any] = {line.strip(): i for i, line in enumerate(_text(file).rstrip().split("\n"))}
    if missing := [name for name in ("[UNK]", "[CLS]", "[SEP]") if name not in vocab]:
        raise ValueError(f"the special token {missing[0]} is not in {file.name}. Add it as a line of its own.")
    return str(tokenizers.BertWordPieceTokenizer(vocab, lowercase=lowercase).to_str())
