"""Text as the terms that are indexed: stems of words, and characters and their pairs in Chinese, Japanese
and Korean."""

import re
import threading
import unicodedata
from functools import lru_cache

from Stemmer import Stemmer  # type: ignore[import-not-found]

HAN = "\u3005\u3400-\u9fff"
HIRAGANA = "\u3041-\u3096"
HANGUL = "\uac00-\ud7a3"
_UNSPACED = f"{HAN}{HIRAGANA}\u30a1-\u30fa\u30fc{HANGUL}"
_TOKEN = re.compile(f"[{_UNSPACED}]+|[^\\W_{_UNSPACED}]+(?:'[a-z]+)?")
_ASCII_TOKEN = re.compile("[a-z0-9]+(?:'[a-z]+)?")
_ACCENTS = re.compile("[\u0300-\u036f]")
_LONGEST_WORD = 64
_MONTHS = "january february march april may june july august september october november december"
MONTHS = _MONTHS.split()

_STOPWORDS = """
a about above after again against all also am an and any are aren't as at be because been before being below
between both but by can can't cannot could couldn't did didn't do does doesn't doing don't down during each
few for from further had hadn't has hasn't have haven't having he her here hers herself him himself his how i
if in into is isn't it its itself just many me might more most much must my myself no nor not of on once
only or other our ours ourselves out over own same shall she should shouldn't so some such than that the their
theirs them themselves then there these they this those through to too under until up us very was wasn't we
were weren't what when where which while who whom whose why will with won't would wouldn't you your yours
yourself
"""
_STOP = frozenset(_STOPWORDS.split())
# A stemmer cannot see that these are one word.
_IRREGULAR = """
become:became begin:began,begun break:broke,broken bring:brought build:built buy:bought catch:caught
child:children choose:chose,chosen come:came draw:drew,drawn drink:drank drive:drove,driven eat:ate,eaten
fall:fell,fallen feel:felt fight:fought find:found fly:flew,flown forget:forgot,forgotten get:got,gotten
give:gave,given go:went,gone,goes grow:grew,grown hear:heard hold:held keep:kept know:knew,known lead:led
lend:lent lose:lost make:made man:men mean:meant meet:met pay:paid ride:rode run:ran say:said see:saw,seen
sell:sold send:sent sing:sang,sung sit:sat sleep:slept speak:spoke,spoken spend:spent stand:stood
steal:stole,stolen swim:swam take:took,taken teach:taught tell:told think:thought throw:threw,thrown
wear:wore,worn win:won woman:women write:wrote,written
"""
_BASE = {form: verb.split(":")[0] for verb in _IRREGULAR.split() for form in verb.split(":")[1].split(",")}

_stemmer = Stemmer("english", 0)
_stemming = threading.Lock()


def plain(text: str) -> str:
    """Without case, accents or the difference between wide and narrow forms."""
    if text.isascii():
        return text.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", bare).casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


def tokens(plain_text: str) -> list[str]:
    return (_ASCII_TOKEN if plain_text.isascii() else _TOKEN).findall(plain_text)


def unspaced(token: str) -> bool:
    return "\u3005" <= token[0] <= "\u9fff" or "\uac00" <= token[0] <= "\ud7a3"


@lru_cache(maxsize=8192)
def stem(word: str) -> str:
    """Nothing, for a word that says nothing."""
    base = word.partition("'")[0]
    if word in _STOP or base in _STOP or len(base) > _LONGEST_WORD:
        return ""
    if base[0].isdigit():
        return re.sub(r"(?<=\d)(st|nd|rd|th)$", "", base)
    with _stemming:
        return str(_stemmer.stemWord(_BASE.get(base, base)))


def pieces(run: str) -> list[str]:
    """Each pair of characters, and each that may be a word alone: a Han one, or a Korean word's first."""
    singles = [run[0]] if run[0] >= "\uac00" else [each for each in run if each >= "\u3400"]
    return [run[at : at + 2] for at in range(len(run) - 1)] + singles


def terms(text: str) -> list[str]:
    found = tokens(plain(text))
    if text.isascii():
        return list(filter(None, map(stem, found)))
    return [term for token in found for term in (pieces(token) if unspaced(token) else [stem(token)]) if term]
