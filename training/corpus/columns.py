"""Which columns of a table hold the texts and the categories."""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from interests.errors import UserError
from interests.files.columns import KEYWORD_NAMES, QUERY_NAMES, TIME_NAMES, USER_NAMES, Role, plain
from interests.files.detection import TableSample
from training.corpus.settings import CorpusSettings
from training.corpus.sources import LabelledTable, UnlabelledTable

TEXT_NAMES = (
    "text texts sentence content contents body document doc title headline question utterance texta "
    "文本 文本内容 内容 正文 句子 标题 问题 文章 內容 標題"
)
LABEL_NAMES = (
    "label labels labelname labeldesc labeldes labeltext labelid category categories categoryname categoryid "
    "class classname classindex classid topic intent "
    "类别 分类 类目 标签 类别名称 分类名称 标签名称 类别编号 主题 意图 類別 分類 標籤"
)
COUNT = Role(
    "count", ("count counts cnt freq frequency searches volume pv 次数 频次 频率 搜索次数 搜索量 数量 词频 次數",)
)
_NEITHER = Role("other", (f"id index indexid no 序号 编号 {COUNT.usual[0]} {USER_NAMES} {TIME_NAMES}",))


def labelled_roles(settings: CorpusSettings) -> tuple[Role, Role]:
    return (
        Role(
            "text",
            (f"{TEXT_NAMES} {QUERY_NAMES}", KEYWORD_NAMES, "description review comment 描述 评论"),
            settings.text_column,
        ),
        Role(
            "label",
            (LABEL_NAMES, "tag tags type target y domain channel interest 类型 频道 领域 兴趣"),
            settings.label_column,
        ),
    )


def unlabelled_roles(settings: CorpusSettings) -> tuple[Role, Role]:
    # --text-column describes the labelled files first of all; here it counts only where there is such a column.
    chosen = f"{plain(settings.text_column)} " if settings.text_column else ""
    return Role("text", (chosen, QUERY_NAMES, TEXT_NAMES, KEYWORD_NAMES)), COUNT


def labelled_table(layout: TableSample, settings: CorpusSettings, own_label: str, needs_labels: bool) -> LabelledTable:
    """`own_label` is the category of a table that is one category's keyword list, or that needs no labels."""
    text_role, label_role = labelled_roles(settings)
    table = layout.table
    labels = _names_before_numbers(layout, label_role.candidates(table.names))
    texts = text_role.candidates(table.names)
    if text_role.chosen is None:
        texts = [at for at in texts if at not in labels] or _longest(layout, _unclaimed(layout, labels))
    text = text_role.one(table, texts)
    holds_keywords = settings.form == "keywords" or plain(table.names[text]) in KEYWORD_NAMES.split()
    if label_role.chosen is None:
        others = _unclaimed(layout, [text])
        labels = [at for at in labels if at != text] or _names_before_numbers(layout, label_like(layout, others))
        if not labels and (holds_keywords or not needs_labels):
            return LabelledTable(table, text, own_label, holds_keywords)
    label = label_role.one(table, labels)
    if label == text:
        raise UserError(f"{table}: one column cannot be both the text and the label.")
    if not layout.headed and _opens_with_header(layout.sample[label], layout.sample[text]):
        table = replace(table, first_line=table.first_line + 1)
    return LabelledTable(table, text, label, holds_keywords)


def unlabelled_table(layout: TableSample, settings: CorpusSettings) -> UnlabelledTable:
    text_role, _ = unlabelled_roles(settings)
    texts = text_role.candidates(layout.table.names) or _longest(layout, _unclaimed(layout, []))
    if len(texts) != 1 and settings.text_column:
        texts = replace(text_role, chosen=settings.text_column).candidates(layout.table.names)
    count = next(iter(COUNT.candidates(layout.table.names)), None)
    return UnlabelledTable(layout.table, text_role.one(layout.table, texts), count)


def label_like(layout: TableSample, columns: list[int]) -> list[int]:
    """The columns whose values repeat, without being all the same; or the only one, which has no rival."""
    varied = [at for at in columns if _values(layout, at).n_unique() > 1] or columns
    return varied if len(varied) == 1 else [at for at in varied if repeats(_values(layout, at)) >= 1.5]


def repeats(values: pl.Series) -> float:
    return len(values) / max(values.n_unique(), 1)


def numeric(values: pl.Series) -> bool:
    return values.str.contains(r"^[-+]?[\d.,]+$").sum() >= max(0.9 * len(values) - 1, len(values) / 2)


def _values(layout: TableSample, at: int) -> pl.Series:
    values = layout.sample[at].drop_nulls()
    return values.filter(values != "")


def _unclaimed(layout: TableSample, taken: Iterable[int]) -> list[int]:
    claimed = {*taken, *_NEITHER.candidates(layout.table.names)}
    return [at for at in range(len(layout.sample)) if at not in claimed and len(_values(layout, at))]


def _names_before_numbers(layout: TableSample, columns: list[int]) -> list[int]:
    return [at for at in columns if not numeric(_values(layout, at))] or columns


def _longest(layout: TableSample, columns: list[int]) -> list[int]:
    """The columns that could be the text: those that vary most, unless one of them is much the longest."""
    worded = {at: values for at in columns if not numeric(values := _values(layout, at))}
    most = max((values.n_unique() for values in worded.values()), default=0)
    lengths = {at: _mean_bytes(v) for at, v in worded.items() if v.n_unique() > 0.7 * most}
    lead = 1.2 if len(layout.sample) == 2 else 3
    return [at for at, length in lengths.items() if length * lead > max(lengths.values())]


def _opens_with_header(labels: pl.Series, texts: pl.Series) -> bool:
    """Whether the first row, with names that we do not know, is unlike all the rows under it."""
    label, text, others = labels[0], texts[0] or "", labels.slice(1)
    if len(others) < 2 or label in others:
        return False
    if numeric(others) and not numeric(labels.head(1)):
        return True
    name_like = len(text) <= 20 and len(text.split()) <= 2 and len(text.encode()) < _mean_bytes(texts) / 2
    return name_like and not others.is_unique().any()


def _mean_bytes(values: pl.Series) -> float:
    return float(values.str.len_bytes().sum()) / len(values)
