"""The names that people give their columns."""

import re

# These are in two tiers. A name of the first wins over those of the second, and two names of one tier are ambiguous.
_TEXT_NAMES = (
    "text texts 文本",
    "sentence review content comment message body tweet utterance query question document description phrase input "
    "headline title texte texto reviewtext commenttext 内容 评论 句子 正文 标题 评价 问题",
)
_LABEL_NAMES = (
    "label labels 标签",
    "category class intent sentiment target topic tag tags polarity emotion categories cats y 类别 分类 类型 情感 意图",
)
TEXT_NAMES = [set(tier.split()) for tier in _TEXT_NAMES]
LABEL_NAMES = [set(tier.split()) for tier in _LABEL_NAMES]
PAIR_NAMES = [("premise", "hypothesis")] + [
    (stem + first, stem + second)
    for stem in ("text", "sentence", "sent", "s", "question", "q", "query", "文本", "句子")
    for first, second in ("12", "ab")
]
ENTITY_NAMES = [
    *[("head", "tail"), ("h", "t"), ("e1", "e2"), ("entity1", "entity2"), ("headentity", "tailentity")],
    *[("subject", "object"), ("subj", "obj"), ("头实体", "尾实体"), ("实体1", "实体2")],
]
TYPE_SUFFIXES = "type", "类型"  # As in head_type.
# Inside a longer name, or in another language, these only decide between columns whose contents could be labels.
_LABEL_STEMS = re.compile(
    r"label|[ck]at[eé]gor|class|klass|clase|intent|sentiment|topic|emotion|[eé]ti[qk]|thema|тем[аы]|категор|класс|метк"
    r"|カテゴリ|分類|ラベル|카테고리|분류|类别|類別|分类|标签|標籤"
)
_ID_NAMES = {"id", "index", "idx", "no", "number", "row", "key", "uuid", "编号", "序号"}
_ID_ENDING = re.compile(r"(?i:\bid|_id)$|I[dD]$")  # As in "ticket id", user_id and orderId.
SPAN_NAMES = {"entities", "entity", "spans", "ents", "实体"}
RELATION_NAMES = {"relation", "rel", "predicate", "关系"}

# These are almost never a cell's value. They include the columns that convlet adds.
UNAMBIGUOUS_NAMES = {"id", "prediction", "confidence", "suggested", "probability", *TEXT_NAMES[0], *LABEL_NAMES[0]}
_OTHER_WORDS = (
    "index name date time timestamp created at start end type kind source channel status priority subject summary "
    "detail note answer response feedback customer user author ticket issue key rating score star column number "
    "head tail premise hypothesis 编号 序号 日期 时间 用户"
)
_WORDS = UNAMBIGUOUS_NAMES.union(*TEXT_NAMES, *LABEL_NAMES, RELATION_NAMES, _OTHER_WORDS.split()) - {"y"}
_ENTITIES = {name for names in ENTITY_NAMES for name in names}
_COMMON_NAME = re.compile(rf"(?:(?:{'|'.join(sorted(_WORDS))})s?){{1,4}}(?:\d{{1,3}}|[ab])?|[qs]\d{{1,3}}|y")


def normalise_name(name: str) -> str:
    """Return the name in lower case, without the spaces, underscores or hyphens between its words."""
    return re.sub(r"[\s_-]", "", name.casefold())


def hints_at_labels(name: str) -> bool:
    return _LABEL_STEMS.search(name.casefold()) is not None


def ends_in_id(name: str) -> bool:
    return _ID_ENDING.search(name) is not None


def may_name_ids(name: str) -> bool:
    """A name such as "number" may also be that of a score, so the cells have to agree."""
    return ends_in_id(name) or normalise_name(name) in _ID_NAMES


def is_common_name(name: str) -> bool:
    """Return whether the name is made of words that are common in headers, as "Review_Text" and "ticket id" are."""
    if len(name) > 60 or name.startswith("__label__"):
        return False
    return normalise_name(name) in _ENTITIES or _COMMON_NAME.fullmatch(normalise_name(name)) is not None
