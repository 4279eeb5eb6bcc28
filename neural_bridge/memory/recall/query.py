"""What a message asks about."""

import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace

from neural_bridge.memory.recall.terms import (
    HAN,
    HANGUL,
    HIRAGANA,
    MONTHS,
    pieces,
    plain,
    stem,
    terms,
    tokens,
    unspaced,
)

_END_CHARACTERS = 400
_MOST_TERMS = 64

_COURTESIES = """
hi hii hey heya hiya hello yo bye goodbye cheers thanks thank thx ty please pls ok okay k kk yes yeah yep yup
nope nah sure alright lol haha hahaha hmm hm oh ah wow sorry
"""
_PADDING = "really actually remind remember recall tell know let mean"
_PLEASANTRIES = """
good great nice cool fine perfect awesome excellent lovely morning afternoon evening night got sounds looks
lot right done go ahead continue see later welcome worries problem makes sense understood noted well helpful
appreciate everyone today try retry keep carry stop
"""
# They say little of what a message is about, however rare they are in a small store.
_EVERYDAY = """
add already always another answer anything around ask back bad best better big bit bring call change check
come create day describe different draft easy else end enough even ever every everything example explain far
feel find first fix get give happen hard help idea keep kind last like likely list little long look make may
maybe mention minute need never new next now off old one open part people point put question quick quickly
read ready recent recently run say send set short show simple since small something soon sort start stay
still stop stuff suggest summarise summarize take talk thing think three time tomorrow tonight try turn two
type use want way week without word write year yesterday yet
"""
_EVERYDAY_SHARE = 0.3
_SLIGHT = 0.1
FRAGMENT = 0.15
"""The most that a character stands for, if it is likely to be only part of a word."""
_FILLER = frozenset(terms(f"{_COURTESIES} {_PADDING}"))
_PRAISED = frozenset(terms("work job team"))
_ENQUIRY = re.compile(r"\b(?:what|which|who|where|when|my|our)\b")
_PLEASANT = frozenset(terms(_PLEASANTRIES))
COMMON = _PLEASANT.union(terms(_EVERYDAY))
_BEFORE_A_NAME = _PLEASANT.union(_PRAISED, terms(_COURTESIES))
# "That didn't work" is a verdict on the last answer, and has nothing to do with a job.
_VERDICT = re.compile(
    r"(?:\b(?:that|this|it)(?:'s|'ll)? |^(?=\w+n'?t work|not work|still |works|worked))"
    r"(?:(?:\w+n'?t|not|still|is|does|did|will|would|should|might) )*work(?:s|ed|ing)?\b"
)
_LINK = re.compile(
    r"\bhttps?://(?:www\.)?([!-~]+)|(?<![\w.-])([a-z0-9.-]+\.(?:com|org|net|io|dev|app)/[!-~]*)"
)
# "How do I" asks for instructions, unless it goes on to something of the asker's own.
_ABOUT_ONESELF = re.compile(
    r"\b(?:am|are|was|were|(?<!how )do|did|have|had) (?:i|we)\b|\b(?:my|our)\b[^.!?\n]*\?"
)
# Where words are not spaced, a message is cut at these. What is left is what it is about.
_CHINESE = """
你好 您好 大家好 早上好 晚上好 早安 晚安 再见 再見 谢谢 謝謝 多谢 多謝 非常感谢 感谢 感謝
辛苦了 好的 好吧 太好了 收到 明白 知道 没问题 沒問題 可以 哈哈+ 请问 請問 告诉我 告訴我 记得
記得 帮我 幫我 一下 什么时候 什麼時候 为什么 為什麼 什么 什麼 怎么样 怎么 怎麼 如何 多少 哪里
哪裡 哪些 哪个 哪個 哪儿 哪兒 哪天 怎么办 怎麼辦 有没有 有沒有 能不能 是不是 我们 我們
[的了吗嗎呢吧啊呀啦嗯哦嗨我你您是谁誰哪]
"""
# Like the everyday words of English. The characters at the end seldom belong to a longer word.
_EVERYDAY_CHINESE = """
今天 明天 昨天 今年 明年 去年 现在 現在 最近 以后 以後 以前 已经 已經 时间 時間 时候 時候 上午 下午
晚上 上面 下面 开始 開始 继续 繼續 完成 需要 应该 應該 可能 觉得 覺得 认为 認為 希望 喜欢 喜歡 使用
检查 檢查 解释 解釋 总结 總結 推荐 推薦 建议 建議 提醒 确定 確定 问题 問題 办法 辦法 方法 意思 内容
內容 东西 東西 事情 名字 大家 关于 關於 因为 因為 所以 但是 如果 或者 还有 還有 没有 沒有 一次 一点
一點 第[一二三] [一两兩三几幾]?[个個些] [这這那在把给給和被很也再叫]
"""
_JAPANESE = """
こんにちは こんばんは おはよう おやすみ さようなら ありがとう ございま(?:す|した)
どうも よろしく お願いします お疲れ様 おつかれさま 了解 承知 分かりました わかりました
オッケー はい いいえ 教えて ください でしたか? ですか? ますか? しました だっけ 私
僕 何
"""
_KOREAN = r"""
안녕\w* 감사(?:합니다|해요|드립니다) 고마워\w* 고맙\w* 알겠\w* 알았\w* 수고\w* 알려\w*
언제\w* 어디\w* 무엇\w* 뭐\w* 누구\w* 어떻게
(?:네|넵|예|응|아니요?|좋아요?|오케이|내|제|나는|저는|우리|좀|정말)\b
"""
_UNSPACED_FILLER = re.compile(
    "|".join([*_CHINESE.split(), *_JAPANESE.split(), *(rf"\b{word}" for word in _KOREAN.split())])
    + r"|\b[好对對行]\b|[\u1100-\u11ff]"
)
_PLAIN = re.compile("|".join([*_EVERYDAY_CHINESE.split(), f"[{HIRAGANA}]"]))
# These begin or end many a word, but say little by themselves.
_PLAIN_ALONE = frozenset("不有要会會能想去来來做写寫说說看试試用好对對就都还還请請为為上下中大小多人")
_KOREAN_WORD = re.compile(f"[{HANGUL}]")
_SENTENCE_END = re.compile(r"[.?!;]\s|[\n。?]")
ADDRESS = re.compile(r"(?<![\w.])@[\w-]+")
_NAME = re.compile(r"(?<=[a-z,] )[A-Z]\w+|\b(?:[Mm]y|[Oo]ur) \w+")
_MINE = re.compile(f"(?<=[我们們]的)[{HAN}]{{1,2}}")
_CAPITALISED = re.compile(r"\b[A-Z]\w+")
FIRST_PERSON = re.compile(r"\b(?:[Ii]|[Mm]y|[Ww]e|[Oo]ur|me|내|내가|제가|나는|저는)\b|[我私僕]")
_MONTH = "|".join(f"{month[:3]}(?:{month[3:]})?" for month in MONTHS)
_DATE = re.compile(
    rf"\b(?P<before>\d\d?)(?:st|nd|rd|th)? (?:of )?(?P<name>{_MONTH})\b"
    rf"|\b(?P<first>{_MONTH}) (?P<after>\d\d?)(?!\d)"
    r"|(?:(?<=\d{4}-)|(?=\d\d?[月월]))(?P<month>\d\d?)[-月월] ?(?P<day>\d\d?)"
)


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    terms: dict[str, float]
    """Each with the share of a word that it stands for."""
    sentences: list[tuple[frozenset[str], float]]
    """The terms of each, and how many words they stand for."""
    names: frozenset[str]
    """What has a capital, or is "my" or "our" something. It is worth a line or two wherever it stands."""
    first_person: bool
    about_oneself: bool
    """It is a question about whoever asks it."""
    spaced: bool
    """Mostly not Chinese, Japanese or Korean, which the model cannot read."""

    def respelt(self, others: Mapping[str, str]) -> "Query":
        def swap(these: frozenset[str]) -> frozenset[str]:
            return frozenset(others.get(term, term) for term in these)

        shares = {others.get(term, term): share for term, share in self.terms.items()}
        sentences = [(swap(sentence), size) for sentence, size in self.sentences]
        return replace(self, terms=shares, sentences=sentences, names=swap(self.names))

    def anonymous(self, names: Set[str]) -> str:
        """The text, with "someone" for each capitalised word that is one of these terms."""
        return _CAPITALISED.sub(
            lambda word: word[0] if names.isdisjoint(terms(word[0])) else "someone", self.text
        )


def parse(message: str, agents: Sequence[str] = ()) -> Query:
    """`agents` has the names by which the message may address someone."""
    message = _gist(message)
    text = plain(ADDRESS.sub(" ", message))
    links = [_parts("".join(link)) for link in _LINK.findall(text)]
    text = _LINK.sub(" ", text) if links else text
    named = [name for name in agents if name in text]
    said = (_terms(_unaddressed(sentence, named)) for sentence in _SENTENCE_END.split(text))
    # The links go first, so that a word that also stands outside them keeps its full share.
    sentences = list(filter(None, [*links, *said]))
    shares = [share for sentence in sentences for share in sentence.items()]
    if len(shares) > _MOST_TERMS:
        shares = shares[: _MOST_TERMS // 2] + shares[-_MOST_TERMS // 2 :]
    kept = dict(shares)
    # One word that stands alone in a long message is not all that the message is about.
    least = min(2, sum(kept.values()) / 3)
    sized = [(frozenset(each.keys() & kept.keys()), max(least, sum(each.values()))) for each in sentences]
    names = frozenset(term for term in terms(" ".join(_NAME.findall(message))) if kept.get(term) == 1)
    names |= {term for term in terms(" ".join(_MINE.findall(text))) if kept.get(term, 0) > FRAGMENT}
    spaced = 2 * sum(map(unspaced, kept)) < len(kept)
    first_person, about_oneself = bool(FIRST_PERSON.search(text)), bool(_ABOUT_ONESELF.search(text))
    return Query(
        message, kept, [each for each in sized if each[0]], names, first_person, about_oneself, spaced
    )


def _parts(link: str) -> dict[str, float]:
    """Together they stand for one word, so it takes most of them to match."""
    parts = dict.fromkeys(terms(link))
    return {part: 1 / len(parts) for part in parts}


def _unaddressed(sentence: str, names: Sequence[str]) -> str:
    """Without a name that opens it, closes it after a comma, or follows a greeting, thanks or praise."""

    def unless_called(name: re.Match[str]) -> str:
        before, goes_on = sentence[: name.start()].strip(), name[1] in (",", ":")
        last = terms(before)[-1:] if before.endswith("thank you") else terms(before.rpartition(" ")[2])
        called = _BEFORE_A_NAME.intersection(last) or (not before if goes_on else before.endswith(","))
        return " " if called else name[0]

    for name in names:
        sentence = re.sub(rf"(?<![\w-]){re.escape(name)}(?=([,:]|\W*$))", unless_called, sentence)
    return sentence


def _gist(message: str) -> str:
    """The two ends and the last question of a long one: people put the request around what they paste."""
    message = message.strip()
    if len(message) <= 3 * _END_CHARACTERS:
        return message
    head, middle, tail = (
        message[:_END_CHARACTERS],
        message[_END_CHARACTERS:-_END_CHARACTERS],
        message[-_END_CHARACTERS:],
    )
    mark = max(middle.rfind("?"), middle.rfind("\uff1f"), 0)
    question = _SENTENCE_END.split(middle[max(mark - _END_CHARACTERS, 0) : mark])[-1]
    return f"{question}\n{head}\n{tail}".strip()


def worth_recalling(query: str) -> bool:
    """False for a greeting, thanks and their like."""
    return bool(parse(query).terms)


def _terms(sentence: str) -> dict[str, float]:
    if "work" in sentence and not _ENQUIRY.search(sentence):
        sentence = _VERDICT.sub(" ", sentence.strip())
    found: dict[str, float] = dict.fromkeys(map(_day, _DATE.finditer(sentence)), 1)
    for token in tokens(sentence if sentence.isascii() else _UNSPACED_FILLER.sub(" ", sentence)):
        if unspaced(token):
            found |= _shares(token)
        elif (term := stem(token)) and term not in _FILLER:
            found[term] = _EVERYDAY_SHARE if term in COMMON or len(term) == 1 else 1
    pleasant = found.keys() - _PRAISED
    return {} if pleasant and pleasant <= _PLEASANT and not _ENQUIRY.search(sentence) else found


def _day(date: re.Match[str]) -> str:
    """The term that the passages of a file of that day have."""
    name = date["name"] or date["first"]
    month = [each[:3] for each in MONTHS].index(name[:3]) + 1 if name else int(date["month"])
    return f"{month}m{int(date['before'] or date['after'] or date['day'])}"


def _shares(run: str) -> dict[str, float]:
    """Half the pairs of a run straddle two words, and a character says little unless it is a word alone."""
    if _KOREAN_WORD.match(run):
        # The stem comes first, and particles and endings follow.
        return dict.fromkeys(pieces(run), 0.25) | {run[:2]: 0.75}
    shares, parts = dict.fromkeys(pieces(run), _SLIGHT), _PLAIN.sub(" ", run).split()
    parts = [part for part in parts if part not in _PLAIN_ALONE]
    length = sum(map(len, parts))
    pair, single = (0.7, 0.7 / max(length, 1)) if length <= 2 else (0.4, FRAGMENT)
    return shares | {piece: pair if len(piece) == 2 else single for part in parts for piece in pieces(part)}
