"""What a message asks about."""

import re
from dataclasses import dataclass

from neural_bridge.memory.recall.terms import HANGUL, HIRAGANA, pieces, plain, stem, terms, tokens, unspaced

# People put the request before or after what they paste.
_END_CHARACTERS = 600
_MOST_TERMS = 64

_SMALL_TALK = """
hi hii hey heya hiya hello yo bye goodbye cheers thanks thank thx ty please pls ok okay k kk yes yeah yep yup
nope nah sure alright lol haha hahaha hmm hm oh ah wow sorry really actually remind remember recall tell know
let
"""
_PLEASANTRIES = """
good great nice cool fine perfect awesome excellent lovely morning afternoon evening night got sounds looks
lot right done go ahead continue see later welcome worries problem makes sense understood noted well helpful
appreciate work job everyone team today
"""
_FILLER = frozenset(terms(_SMALL_TALK))
_PLEASANT = frozenset(terms(_PLEASANTRIES))
# Where words are not spaced, a message is cut at these. What is left is what it is about.
_CHINESE = """
你好 您好 大家好 早上好 晚上好 早安 晚安 再见 再見 谢谢 謝謝 多谢 多謝 非常感谢 感谢 感謝 辛苦了
好的 好吧 太好了 收到 明白 知道 没问题 沒問題 可以 哈哈+ 请问 請問 告诉我 告訴我 记得 記得 帮我
幫我 一下 什么时候 什麼時候 为什么 為什麼 什么 什麼 怎么样 怎么 怎麼 如何 多少 哪里 哪裡 哪些 哪个
哪個 我们 我們 [的了吗嗎呢吧啊呀啦嗯哦嗨我你您是谁誰哪]
"""
_JAPANESE = """
こんにちは こんばんは おはよう おやすみ さようなら ありがとう ございま(?:す|した) どうも
よろしく お願いします お疲れ様 おつかれさま 了解 承知 分かりました わかりました オッケー はい
いいえ 教えて ください でしたか? ですか? ますか? しました だっけ 私 僕 何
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
_GRAMMAR = re.compile(f"[{HIRAGANA}]")
_KOREAN_WORD = re.compile(f"[{HANGUL}]")
_SENTENCE_END = re.compile(r"[.?!;]\s|[\n。?]")
_ADDRESS = re.compile(r"(?<![\w.])@[\w-]+")
_FIRST_PERSON = re.compile(r"\b(?:i|my|we|our|내|내가|제가|나는|저는)\b|[我私僕]")


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    terms: dict[str, float]
    """Each with the share of a word that it stands for."""
    sentences: list[frozenset[str]]
    first_person: bool


def parse(message: str) -> Query:
    if len(message) > 2 * _END_CHARACTERS:
        message = f"{message[:_END_CHARACTERS]}\n{message[-_END_CHARACTERS:]}"
    text = plain(_ADDRESS.sub(" ", message))
    sentences = [found for sentence in _SENTENCE_END.split(text) if (found := _terms(sentence))]
    shares = [share for sentence in sentences for share in sentence.items()]
    if len(shares) > _MOST_TERMS:
        shares = shares[: _MOST_TERMS // 2] + shares[-_MOST_TERMS // 2 :]
    kept = dict(shares)
    whole = [frozenset(sentence) for sentence in sentences if sentence.keys() & kept.keys()]
    return Query(message, kept, whole, bool(_FIRST_PERSON.search(text)))


def worth_recalling(query: str) -> bool:
    """False for a greeting, thanks and their like."""
    return bool(parse(query).terms)


def _terms(sentence: str) -> dict[str, float]:
    found: dict[str, float] = {}
    for token in tokens(sentence if sentence.isascii() else _UNSPACED_FILLER.sub(" ", sentence)):
        if unspaced(token):
            found |= _shares(token)
        elif (term := stem(token)) and term not in _FILLER:
            found[term] = 1
    return {} if found.keys() <= _PLEASANT else found


def _shares(run: str) -> dict[str, float]:
    """A word of two characters has three terms, and half the pairs of a run straddle two words."""
    if _KOREAN_WORD.match(run):
        # The stem comes first, and particles and endings follow.
        return dict.fromkeys(pieces(run), 0.25) | {run[:2]: 0.75}
    return {piece: 0.1 if _GRAMMAR.search(piece) else 0.33 for piece in pieces(run)}
