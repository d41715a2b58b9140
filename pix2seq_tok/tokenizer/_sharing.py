"""Several tasks in one vocabulary."""

from collections.abc import Sequence

from ..grammar import VocabKey, laid_out, vocab_of
from ._tokenizer import Tokenizer


def share_vocabulary(tokenizers: Sequence[Tokenizer]) -> list[Tokenizer]:
    """The same tokenizers with ids from one vocabulary, for one model that does all their tasks.

    As in Pix2Seq v2, each task starts with a BOS of its own, and all share the bins, the classes and the rest.

    Args:
        tokenizers: One for each task.

    Returns:
        New tokenizers in the same order, all of one `vocab_size`.

    Raises:
        ValueError: If they differ in their bins, quantizer or text tokenizer.

    >>> from pix2seq_tok import Box, Keypoints
    >>> find, pose = share_vocabulary([Tokenizer([Box()], bins=10), Tokenizer([Keypoints(3)], bins=10)])
    >>> find.bos_id, pose.bos_id, find.vocab_size, pose.vocab_size
    (10, 11, 15, 15)
    """
    if not isinstance(tokenizers, Sequence) or not tokenizers or not all(isinstance(t, Tokenizer) for t in tokenizers):
        raise ValueError("share_vocabulary takes a list with one Tokenizer a task.")
    texts = {tok._plan.text for tok in tokenizers} - {None}
    if len({(tok.bins, tok.quantizer) for tok in tokenizers}) > 1 or len(texts) > 1:
        raise ValueError("Tasks that share a vocabulary need the same bins, quantizer and text tokenizer.")
    lengths: dict[VocabKey, int] = {("bos", ""): len(tokenizers)}
    for book in (tok._plan.book for tok in tokenizers):
        for kind in sorted(book.first):
            lengths[book.vocab_key(kind)] = max(lengths.get(book.vocab_key(kind), 0), book.length(kind))
    starts = laid_out(lengths)
    size = sum(lengths.values())
    return [
        tok._replace(vocab=vocab_of(starts | {("bos", ""): starts["bos", ""] + task}, size))
        for task, tok in enumerate(tokenizers)
    ]
