"""Fold text to one spelling and cut it into words."""

import functools
import importlib.metadata
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import opencc

from interests.errors import UserError

Segmenter = Literal["rjieba", "jieba"]


def join(texts: Sequence[str]) -> str:
    """One string with a line per text, so that each library is called once a batch and not once a text."""
    joined = "\n".join(texts)
    if joined.count("\n") >= len(texts):
        joined = "\n".join([text.replace("\n", " ") for text in texts])
    return joined.encode("utf-8", "replace").decode()  # JSON can carry a lone surrogate, and rjieba raises on one.


def fold(texts: Sequence[str]) -> str:
    """Join the texts, with width, case and Traditional script folded."""
    joined = join(texts)
    # Normalising is many times faster on a text that is normal already, as most are but for this punctuation.
    for wide, narrow in zip("，！？：；（）", ",!?:;()", strict=True):
        joined = joined.replace(wide, narrow)
    normal = "\n".join(map(functools.partial(unicodedata.normalize, "NFKC"), joined.split("\n")))
    return _simplifier().convert(normal.lower())


def phrases(texts: Iterable[str]) -> list[str]:
    """Each text folded, with its spacing tidied: the form in which words, keywords and pinned queries are compared."""
    texts = list(texts)
    return [" ".join(line.split()) for line in fold(texts).split("\n")] if texts else []


@functools.lru_cache(maxsize=4)
def cutter(segmenter: Segmenter, user_words: tuple[str, ...]) -> Callable[[str], list[str]]:
    """A function that cuts text into pieces which add up to it. Its dictionary is its own, not the process's."""
    if segmenter == "jieba":
        import jieba

        tokenizer = jieba.Tokenizer()
        # jieba's own start-up would trust any cache file in the shared temporary folder, and is no faster.
        tokenizer.FREQ, tokenizer.total = tokenizer.gen_pfdict(tokenizer.get_dict_file())
        tokenizer.initialized = True
        cut = tokenizer.lcut
    else:
        import rjieba

        tokenizer = rjieba.Jieba()
        cut = tokenizer.cut
    for word in user_words:
        tokenizer.add_word(word, None, None)
    return cut


def segmenter_version(segmenter: Segmenter) -> str:
    try:
        return importlib.metadata.version(segmenter)
    except importlib.metadata.PackageNotFoundError:
        extra = "jieba" if segmenter == "jieba" else "model"
        raise UserError(
            f"The model needs {segmenter}. Install it with: pip install 'query-interests[{extra}]'"
        ) from None


@functools.cache
def _simplifier() -> opencc.OpenCC:
    return opencc.OpenCC("t2s")
