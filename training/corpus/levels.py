"""Two-level categories: finding a table's parent and child columns, and joining them as `parent/child`."""

import logging
from collections.abc import Sequence

import polars as pl

from interests.files.columns import Role
from interests.files.detection import TableSample

log = logging.getLogger(__name__)


def _level(digit: int, chinese: str, english: str, others: str) -> Role:
    """The usual names of one level's column, such as 二级类目, sub_category or category_2."""
    names = [*others.split(), f"level{digit}", f"l{digit}"]
    for prefix in chinese.split():
        names += [prefix + noun for noun in ("", "类", "类目", "分类", "类别", "品类", "标签", "行业", "目录")]
    for noun in ("", "category", "cat", "cate", "class", "label", "topic"):
        names += [prefix + noun for prefix in english.split()]
        names += [f"{noun}{infix}{digit}" for infix in ("", "l", "lv", "level") if noun]
    return Role("label", (" ".join(name + suffix for name in names for suffix in ("", "name", "名称")),))


PARENT = _level(1, "一级 1级 父 父级 上级 主", "parent main top primary coarse level1 l1", "大类 大分类 labelcoarse")
CHILD = _level(2, "二级 2级 子 子级 细分", "sub child fine level2 l2", "小类 小分类 labelfine")
THIRD = _level(3, "三级 3级", "subsub level3 l3", "")


def two_columns(sampled: TableSample, labels: Sequence[int], worded: Sequence[int]) -> tuple[int, int] | None:
    """The parent's and the child's column, if there are both.

    `labels` are the columns that could hold the category, and `worded` all those that hold words, except the text.
    """
    names = sampled.table.names
    parents, children = ([at for at in role.candidates(names) if at in worded] for role in (PARENT, CHILD))
    usual = [at for at in labels if at in worded and at not in parents + children]
    parents, children = parents or (usual if children else []), children or (usual if parents else [])
    if len(parents) == len(children) == 1:
        pairs = pl.DataFrame({"parent": sampled.sample[parents[0]], "child": sampled.sample[children[0]]})
        # Columns that share their values, as `label_1` and `label_2` may, are two opinions and not two levels.
        if pairs["child"].replace("", None).is_in(pairs["parent"].implode()).mean() in (None, 0) or _nested(pairs):
            for at in THIRD.candidates(names):
                log.warning("%s: categories have two levels at most, so %r is not read.", sampled.table, names[at])
            return parents[0], children[0]
    elif len(usual) == 2:
        for parent, child in (usual, usual[::-1]):
            if _nested(pl.DataFrame({"parent": sampled.sample[parent], "child": sampled.sample[child]})):
                return parent, child
    return None


def _nested(pairs: pl.DataFrame) -> bool:
    """Whether there are more children than parents, and nearly every child has one parent."""
    pairs = pairs.filter(pl.col("parent") != "", pl.col("child") != "").unique()
    children = pairs["child"].n_unique()
    return children > pairs["parent"].n_unique() and (pairs["child"].is_unique().sum() >= 0.8 * children)


def joined(parent: pl.Expr, child: pl.Expr) -> pl.Expr:
    """`parent/child`, or the parent alone where there is no child. The first slash of a name ends its parent."""
    child = child.str.strip_prefix(parent + "/")
    parent = parent.str.replace_all("/", "、", literal=True)
    return pl.when(child.fill_null("") == "").then(parent).when(parent != "").then(parent + "/" + child)
